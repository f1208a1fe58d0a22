#pragma once

#include "distributed/panel_worker.hpp"
#include "pca/components_plan.hpp"

namespace gramscope::detail {

/// X R / √D for centred rows X and a seeded Gaussian R of D columns.
struct Projection {
  Array rows;
  Matrix moments;  ///< The `StepMoments` of the original rows.
};

PanelCost projection_cost(Index rows, Index dims, ElementType products);

Projection project(Job& job, Driver& driver, Panels& panels, const SumPlan& plan,
                   const PcaOptions& options);

}  // namespace gramscope::detail
