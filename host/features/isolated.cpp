#include "features/isolated.hpp"

#include <cmath>

#include "features/spectrum_plan.hpp"

namespace gramscope::detail {
namespace {

/// The slope of the eigenvalues from `first` on against index^(2/3), their law at a bulk's edge.
double edge_slope(const std::vector<double>& values, Index first) {
  const Index count = std::min(kEdgeValues, std::ssize(values) - first);
  const auto place = [&](Index at) { return std::pow(static_cast<double>(first + at), 2.0 / 3); };
  double centre = 0;
  for (Index at = 0; at < count; ++at) centre += place(at) / static_cast<double>(count);
  double covariance = 0;
  double variance = 0;
  for (Index at = 0; at < count; ++at) {
    covariance += (place(at) - centre) * values[first + at];
    variance += (place(at) - centre) * (place(at) - centre);
  }
  return variance > 0 ? -covariance / variance : 0;
}

}  // namespace

Index count_isolated(const std::vector<double>& values, Index most, Index rows) {
  most = std::min(most, std::ssize(values) - 1);
  const double rounding = 1e-6 * values[0];
  // Onatski's edge estimator: a gap of over twice the slope of the edge beyond it.
  const double wide_gap = 2 * edge_slope(values, most) + rounding;
  // Real data decays as a power and has no such edge nearby. With many rows an edge is flat, so
  // values that still fall quickly lie above it.
  const auto falls_quickly = [&](Index k) {
    return rows >= 1000 && k + 3 < std::ssize(values) && values[k] > 1.3 * values[k + 3] + rounding;
  };
  Index count = most;
  while (count > 0 && values[count - 1] - values[count] <= wide_gap && !falls_quickly(count - 1))
    --count;
  return count;
}

}  // namespace gramscope::detail
