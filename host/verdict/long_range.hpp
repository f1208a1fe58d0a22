// Whether a run travels further than its optimiser would carry noise. Momentum correlates steps
// that are close in time, learning or not, so only pairs of steps beyond its memory count as
// evidence.
#pragma once

#include "gramscope/verdict.hpp"
#include "verdict/flips.hpp"
#include "verdict/step_cosines.hpp"

namespace gramscope::detail {

/// The whole run and its windows, each with the finding that its own p-value gives.
/// `momentum` is the most that the optimiser can have. It may take the shrinking out of `cosines`.
LongRange long_range_test(StepCosines& cosines, RandomSigns& signs, StopToken& stop,
                          double momentum);

Movement finding_of(double p_value, double travel_ratio);

inline constexpr double kLevel = 0.05;
/// With millions of dimensions everything is significant, so a travel ratio must also lie this far
/// from 1.
inline constexpr double kNoticeableRatio = 0.03;
inline constexpr Index kFewestRows = 8;

}  // namespace gramscope::detail
