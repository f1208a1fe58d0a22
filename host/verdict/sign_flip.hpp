// If steps are independent and symmetric, flipping their signs leaves their distribution as it is,
// whatever their sizes, covariance or tails.
#pragma once

#include "gramscope/verdict.hpp"
#include "verdict/flips.hpp"
#include "verdict/step_cosines.hpp"

namespace gramscope::detail {

/// Everything but the null bands.
RandomWalkTest sign_flip_test(const StepCosines& cosines, RandomSigns& signs, StopToken& stop);

/// Adds the null bands of the first `components` components of the trajectory's `rows` rows.
void add_null_bands(const StepCosines& cosines, RandomSigns& signs, StopToken& stop, Index rows,
                    Index components, RandomWalkTest& test);

/// Whether neighbouring steps agree on average, but for the stored rounding.
inline bool neighbours_agree(const RandomWalkTest& test) {
  return test.band_cosines[0] + test.rounding_share / 2 > 0;
}

}  // namespace gramscope::detail
