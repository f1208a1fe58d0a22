// Second moments of one dimension of a walk.
#pragma once

#include <cmath>
#include <vector>

#include "walk/process.hpp"

namespace gramscope::detail {

/// The covariance of position and velocity.
struct Spread {
  double xx = 0, xv = 0, vv = 0;

  void advance(Recurrence recurrence, double variance) {
    const double alpha = recurrence.alpha;
    const double gamma = recurrence.momentum;
    const double with_position = gamma * xv - alpha * xx;
    vv = gamma * (gamma * vv - alpha * xv) - alpha * with_position + variance;
    xx += 2 * with_position + vv;
    xv = with_position + vv;
  }
};

/// Of the noise at each step.
inline std::vector<double> step_variances(const Walk& walk) {
  std::vector<double> variances(walk.steps);
  for (Index t = 0; t < walk.steps; ++t)
    variances[t] = std::exp(-2 * walk.decay * static_cast<double>(t));
  return variances;
}

}  // namespace gramscope::detail
