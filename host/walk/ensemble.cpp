#include "walk/ensemble.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gramscope::detail {
namespace {

/// Linear between the order statistics, as NumPy's default is.
double quantile_of(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - std::floor(place));
}

}  // namespace

void describe_spread(Ensemble& ensemble) {
  const Matrix& members = ensemble.eigenvalues;
  const auto count = static_cast<double>(members.rows());
  std::vector<double> values(members.rows());
  for (Index k = 0; k < members.cols(); ++k) {
    for (Index row = 0; row < members.rows(); ++row) values[row] = members(row, k);
    std::ranges::sort(values);
    const double mean = std::reduce(values.begin(), values.end()) / count;
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    ensemble.means.push_back(mean);
    ensemble.deviations.push_back(std::sqrt(squares / std::max(count - 1, 1.0)));
    ensemble.band.low.push_back(quantile_of(values, 0.025));
    ensemble.band.median.push_back(quantile_of(values, 0.5));
    ensemble.band.high.push_back(quantile_of(values, 0.975));
  }
}

}  // namespace gramscope::detail
