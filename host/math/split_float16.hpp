// Cosines to float32's accuracy from one float16 product on tensor cores, which truncate their
// sums.
//
// An entry x of a unit row is split as h + l, with h on a grid of 2⁻¹¹. With m = (x + h)/2,
//
//     x·x' = l·m' + m·l' + h·h',
//
// which is the product of (l, m, h) with (m', l', h'). The small terms come first, while the sum is
// small too. Each h h' is a multiple of 2⁻²², so a float32 accumulator adds those exactly, however
// many there are. Rounding h to float16 instead would lose up to 1e-5 in 784 columns.
#pragma once

#include <cmath>
#include <cstdint>

#include "math/portable.hpp"

namespace gramscope::detail {

/// Up to here, the truncation of the small terms stays below 1e-6.
inline constexpr std::int64_t kLongestSplitRow = 16384;

/// The columns of one of the three terms, padded with zeros as tensor cores want.
constexpr std::int64_t split_term_cols(std::int64_t cols) { return (cols + 7) / 8 * 8; }

struct SplitFloat16 {
  /// Rows of equal entries would all round one way. So each column has its own dither on the grid,
  /// and its own factor, which moves from m to l and also keeps l from being subnormal.
  GRAMSCOPE_PORTABLE SplitFloat16(double x, std::int64_t col) {
    const double dither = static_cast<std::uint32_t>(col) * 0x9E3779B9U * 0x1p-32;
    const auto factor = static_cast<float>(8 + 8 * dither);
    const double h = floor(x * 0x1p11 + dither) * 0x1p-11;
    low = Float16(static_cast<float>(x - h) * factor);
    middle = Float16(static_cast<float>((x + h) / 2) / factor);
    high = Float16(h);
  }

  Float16 low, middle, high;
};

}  // namespace gramscope::detail
