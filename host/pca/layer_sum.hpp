// One pass that sums the Gram matrix of one or more runs, a layer at a time.
#pragma once

#include "pca/pca_plan.hpp"
#include "pca/run_judge.hpp"

namespace gramscope::detail {

/// The rows at which the runs after the first begin.
std::vector<Index> restarts_of(const PcaRequest& request);

/// Each layer is one of the driver's stages, and with results by layer goes to each run's judge.
/// The first `finished` layers come from the restart state. Where the panels hold only coordinates
/// of the weights, `stored_moments` has the `StepMoments` of each layer's weights in turn.
CentredGram sum_layers(Job& job, Driver& driver, Panels& panels, const PcaRequest& request,
                       const SumPlan& plan, std::span<RunJudge> judges, Index finished,
                       const Matrix& stored_moments);

}  // namespace gramscope::detail
