// Statistics of vectors on the host, such as a spectrum and its scores.
#pragma once

#include <numeric>
#include <span>

#include "gramscope/verdict.hpp"

namespace gramscope::detail {

inline double dot(std::span<const double> left, std::span<const double> right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

inline void remove_mean(std::span<double> values) {
  const double mean =
      std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  for (double& value : values) value -= mean;
}

/// For each column k = 1.. of `scores`, its squared overlap with cos(πk(t − ½)/n).
std::vector<double> cosine_contents(const Matrix& scores);

/// For each list of samples, its middle 95%; or its range, if it has fewer than 79.
NullBand band_of(std::vector<std::vector<double>> samples);

}  // namespace gramscope::detail
