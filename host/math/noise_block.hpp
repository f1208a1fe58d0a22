#pragma once

#include <cstdint>

namespace gramscope::detail {

/// Keeps the uses of one seed apart.
enum class Purpose : std::uint64_t { steps, start_vectors, features, mixture, projection };

/// A corner in the endless matrix of standard normals that a seed defines. Entry (t, j) is normal
/// number t of cuRAND's Philox4x32-10 subsequence j, so it does not depend on how work is split.
struct NoiseBlock {
  std::uint64_t seed = 0;
  Purpose purpose = Purpose::steps;
  std::int64_t first_row = 0;  ///< A multiple of `kNormalsPerDraw`.
  std::int64_t first_col = 0;

  NoiseBlock at(std::int64_t row, std::int64_t col) const {
    return {seed, purpose, first_row + row, first_col + col};
  }
};

inline constexpr std::int64_t kNormalsPerDraw = 4;
/// The offset holds the row in its low 36 bits and the purpose in its top 4.
inline constexpr std::int64_t kMaxNoiseRows = std::int64_t{1} << 36;

/// cuRAND's offset of the block's first row.
inline std::uint64_t philox_offset(const NoiseBlock& block) {
  return static_cast<std::uint64_t>(block.purpose) << 60U |
         static_cast<std::uint64_t>(block.first_row);
}

}  // namespace gramscope::detail
