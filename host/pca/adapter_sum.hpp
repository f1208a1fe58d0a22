// The one pass over runs of LoRA adapters, which sums the Gram matrix of their steps.
#pragma once

#include "distributed/driver.hpp"
#include "pca/adapter_plan.hpp"
#include "pca/update_coordinates.hpp"

namespace gramscope::detail {

/// `whole` holds the rows of the `runs`. Every rank gets the sums.
/// Throws `invalid_input` for a value that is not finite.
StepSums sum_adapter_steps(Job& job, Driver& driver, const Source& whole,
                           std::span<const Source* const> runs, std::span<const AdapterItem> items,
                           const AdapterPlan& plan);

}  // namespace gramscope::detail
