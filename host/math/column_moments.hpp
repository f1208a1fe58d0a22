#pragma once

#include <cstdint>

#include "math/portable.hpp"

namespace gramscope::detail {

/// The rows of what `Backend::column_moments` writes, one column of it for each of the panel's.
enum ColumnMoment : std::uint8_t {
  kMean,
  kVariance,  ///< Σ (xₜ − mean)²
  kMotion,    ///< Σ (xₜ − xₜ₋₁)²
  kColumnMoments,
};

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
