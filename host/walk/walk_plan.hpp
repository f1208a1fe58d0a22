// The plan of one simulation.
#pragma once

#include "pca/components_plan.hpp"

namespace gramscope::detail {

struct WalkPlan {
  enum class Route : std::uint8_t {
    wishart,     ///< The noise's Gram matrix is drawn whole, and then filtered.
    noise,       ///< It is summed over panels, and then filtered.
    trajectory,  ///< Dimensions that differ share no filter, so panels are taken as data.
    covariance,  ///< More steps than dimensions.
  };

  Route route;
  ComponentsPlan components;
  Plan summary;
  SolverPlan band_solver = {};  ///< For each draw of the band.
};

/// Without the prediction and the band. Validates the walk and the options, and throws `too_large`.
WalkPlan make_walk_plan(const Hardware& hardware, const Walk& walk, const PcaOptions& options);

/// With them.
WalkPlan make_simulation_plan(const Hardware& hardware, const Walk& walk,
                              const PcaOptions& options);

double prediction_seconds(const Hardware& hardware, const Walk& walk, Index components);

}  // namespace gramscope::detail
