// If steps are independent and symmetric, flipping their signs leaves their distribution as it is,
// whatever their sizes, covariance or tails.
#pragma once

#include <cstdint>

#include "backend/array.hpp"
#include "core/progress.hpp"
#include "gramscope/verdict.hpp"
#include "verdict/increments.hpp"

namespace gramscope::detail {

/// Everything but the null bands.
RandomWalkTest sign_flip_test(Backend& host, StopToken& stop, const Increments& increments,
                              std::uint64_t seed);

/// Adds the null bands of the first `components` components of the trajectory's `rows` rows.
void add_null_bands(Backend& host, StopToken& stop, const Increments& increments, Index rows,
                    Index components, std::uint64_t seed, RandomWalkTest& test);

/// Whether neighbouring steps agree on average, but for the stored rounding.
inline bool neighbours_agree(const RandomWalkTest& test) {
  return test.band_cosines[0] + test.rounding_share / 2 > 0;
}

/// Rows of ±1, the first of them all +1.
Matrix random_signs(Index rows, Index cols, std::uint64_t seed);

}  // namespace gramscope::detail
