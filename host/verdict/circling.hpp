// Runs that undo their steps and then repeat them, as they do with batches in a fixed order.
//
// Let S(L) = Σ cos(i, j) over |i − j| ≤ L. It is the squared distance, in unit steps, of a walk
// that has the run's correlation up to lag L. So S(0) is that of independent steps, and the last S
// is the run's own. In a run that circles S swings about its last value, and a memory that happens
// to end in a trough makes the next rise look like a drift.
#pragma once

#include <optional>

#include "verdict/step_cosines.hpp"

namespace gramscope::detail {

/// A run against one walk.
struct Contrast {
  double p_value = 1;
  double travel_ratio = 1;
  double walk_distance = 0;  ///< Squared, in unit steps.
  Index memory_rows = 0;     ///< The longest lag at which the walk's steps are correlated.
};

/// What takes the place of `plain` if the run circles. It is then confined if it stays below the
/// first crest of S, and directed only if it passes the highest that a memory could reach.
std::optional<Contrast> contrast_if_circling(const LagSums& lags, const Contrast& plain,
                                             bool is_directed);

/// Against the walk that goes furthest with up to twice the memory. It is for a drift among steps
/// that undo each other, where the walk of `plain` hardly moves and so gives no scale.
Contrast contrast_at_crest(const LagSums& lags, const Contrast& plain);

/// Momentum that overshoots a minimum turns back within its memory, so the walk of `plain` has the
/// pull in it. This is then the lag of the first crest of S, and otherwise 0.
Index turning_lag(const LagSums& lags, const Contrast& plain);

}  // namespace gramscope::detail
