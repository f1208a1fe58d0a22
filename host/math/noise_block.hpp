#pragma once

#include <cmath>
#include <cstdint>

#include "gramscope/noise.hpp"
#include "math/portable.hpp"

namespace gramscope::detail {

/// Keeps the uses of one seed apart.
enum class Purpose : std::uint64_t {
  steps,
  start_vectors,
  features,
  mixture,
  projection,
  wishart,
  band,
  covariance,
  regression,
};

inline constexpr std::int64_t kNormalsPerDraw = 4;
/// From its low end, the offset holds 36 bits of row, 24 of repeat and 4 of purpose.
inline constexpr std::int64_t kMaxNoiseRows = std::int64_t{1} << 36;
/// The upper half of the repeats are the twins of the lower.
inline constexpr std::int64_t kMaxRepeats = std::int64_t{1} << 23;

/// A corner in the endless matrix of noise that a seed defines. Entry (t, j) comes from number t of
/// cuRAND's Philox4x32-10 subsequence j, so it does not depend on how work is split.
struct NoiseBlock {
  std::uint64_t seed = 0;
  Purpose purpose = Purpose::steps;
  std::int64_t first_row = 0;  ///< A multiple of `kNormalsPerDraw`.
  std::int64_t first_col = 0;
  std::int64_t repeat = 0;
  NoiseLaw law = NoiseLaw::gaussian;
  float degrees = 0;

  NoiseBlock at(std::int64_t row, std::int64_t col) const {
    return {seed, purpose, first_row + row, first_col + col, repeat, law, degrees};
  }
  /// Independent normals for the same entries.
  NoiseBlock twin() const { return {seed, purpose, first_row, first_col, repeat + kMaxRepeats}; }
};

/// cuRAND's offset of the block's first row.
inline std::uint64_t philox_offset(const NoiseBlock& block) {
  return static_cast<std::uint64_t>(block.purpose) << 60U |
         static_cast<std::uint64_t>(block.repeat) << 36U |
         static_cast<std::uint64_t>(block.first_row);
}

/// The uniform or the sign law, from one Philox word.
GRAMSCOPE_PORTABLE float bounded_noise(NoiseLaw law, std::uint32_t word) {
  const float centred = static_cast<float>(static_cast<std::int32_t>(word)) + 0.5F;
  return law == NoiseLaw::sign ? copysignf(1.0F, centred) : centred * (1.7320508F * 0x1p-31F);
}

/// One coordinate of a bivariate t, made by stretching the radius of two normals. The other
/// coordinate would not be independent of it, and is dropped.
GRAMSCOPE_PORTABLE float student_noise(float normal, float twin, float degrees) {
  const float square = normal * normal + twin * twin + 1e-30F;
  return normal * sqrtf((degrees - 2) * expm1f(square / degrees) / square);
}

}  // namespace gramscope::detail
