#pragma once

#include <cstdint>

#include "math/portable.hpp"

namespace gramscope::detail {

/// The rows of what `Backend::column_moments` writes, one column of it for each of the panel's.
enum ColumnMoment : std::uint8_t {
  kMean,
  kVariance,  ///< Σ (xₜ − mean)²
  kMotion,    ///< Σ (xₜ − xₜ₋₁)²
  kRounding,  ///< The variance of rounding x for storage, over `squared_binade(x)`.
  kColumnMoments,
};

/// The square of the largest power of two that is at most |value|.
GRAMSCOPE_PORTABLE double squared_binade(double value) {
  const auto binade = bits_as<double>(bits_as<std::uint64_t>(value) & 0x7FF0000000000000U);
  return binade * binade;
}

/// `kRounding` for a column, from the OR of its values' float64 bits, which shows the narrowest
/// format that holds them all, and their summed `squared_binade`. Rounding that never changes, as
/// in a frozen weight, is no noise: it can account for half of the column's motion at most.
GRAMSCOPE_PORTABLE double rounding_weight(std::uint64_t used_bits, double binades, double motion) {
  const auto has_at_most = [&](unsigned digits) { return used_bits << (12U + digits) == 0; };
  const double spacing = has_at_most(7)    ? 0x1p-7
                         : has_at_most(10) ? 0x1p-10
                         : has_at_most(23) ? 0x1p-23
                                           : 0;
  const double weight = spacing * spacing / 12;
  if (!(binades > 0 && binades < 1e300)) return 0;
  return weight * binades > motion / 2 ? motion / 2 / binades : weight;
}

/// With c = x − mean, the filtered rows are yₜ = scale (cₜ − phi cₜ₋₁), and y₀ = scale c₀. The
/// defaults only centre.
///
/// A drift would make all those rows nearly parallel, and rounding would then swamp what sets them
/// apart. So `detrend` filters x − x₀, whose row 0 is empty, and moves the mean of the others
/// there.
struct Whitening {
  double phi = 0;
  double scale = 1;
  bool detrend = false;

  /// What every row but the first sheds, given the column's first and last c.
  GRAMSCOPE_PORTABLE double trend(double first, double last, std::int64_t rows) const {
    return detrend ? (phi * last - first) / static_cast<double>(rows - 1) : 0;
  }
  GRAMSCOPE_PORTABLE double first_row(double first, double trend) const {
    return scale * (detrend ? trend - (1 - phi) * first : first);
  }
  GRAMSCOPE_PORTABLE double later_row(double centred, double previous, double trend) const {
    return scale * (centred - phi * previous - trend);
  }
};

}  // namespace gramscope::detail
