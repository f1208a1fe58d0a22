#pragma once

#include <algorithm>
#include <vector>

namespace gramscope::detail {

/// The median of z², for a standard normal z.
inline constexpr double kMedianSquaredNormal = 0.455;

/// Of at least one value. Of two middle ones, it is the larger.
inline double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace gramscope::detail
