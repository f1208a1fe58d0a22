// The likelihood of saved steps under a process, by a Kalman filter on their inner products.
//
// Every dimension follows the same linear law, so the filter's gains are the same for all, and what
// it needs of the d-dimensional states is only their inner products. Three states describe a row:
// its true position less the stored one, the velocity that it carries into the next step, and the
// pull μ − αx. The last two start unknown, so a window from the middle of a run needs no special
// care. Two more states hold their starting values, whose spread over the dimensions is fitted too:
// fitting each dimension's start freely would bias α, however many dimensions there are.
#pragma once

#include <vector>

#include "math/recurrence.hpp"
#include "verdict/increments.hpp"

namespace gramscope::detail {

/// The steps that only serve to find the unknown states.
inline constexpr Index kLeadingSteps = 2;

struct Filtered {
  std::vector<double> surprises;  ///< The squared length of what each step did not predict.
  std::vector<double> expected;   ///< What the process expects that to be.
  /// The least share that a step's own noise has in what is expected of it.
  double least_noise_share = 1;
  double squared_pull = 0;   ///< Of the estimate of the pull at the first row,
  double pull_variance = 0;  ///< and the part of that which is the estimate's noise.

  /// −2 log likelihood for each dimension, with each step's size left free.
  double deviance = 0;
};

/// `variances` are those of one training step's noise during each increment. Given `inner`, whose
/// row i holds the inner products of step i with any vectors, it turns them into those of surprise
/// i.
Filtered run_filter(const Increments& increments, Recurrence recurrence,
                    const std::vector<double>& variances, Matrix* inner = nullptr);

}  // namespace gramscope::detail
