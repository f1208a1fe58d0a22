#include "core/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace gramscope::detail {

std::vector<double> cosine_contents(const Matrix& scores) {
  const auto n = static_cast<double>(scores.rows());
  std::vector<double> contents(scores.cols());
  for (Index k = 0; k < scores.cols(); ++k) {
    const double frequency = std::numbers::pi * static_cast<double>(k + 1) / n;
    double overlap = 0;
    double squares = 0;
    // cos(frequency · (t + ½)), by a recurrence on its differences, which is stable for slow waves.
    const double stiffness = 4 * std::pow(std::sin(frequency / 2), 2);
    double cosine = std::cos(frequency / 2);
    double slope = 0;
    for (Index t = 0; t < scores.rows(); ++t) {
      overlap += scores(t, k) * cosine;
      slope -= stiffness * cosine;
      cosine += slope;
      squares += scores(t, k) * scores(t, k);
    }
    if (squares > 0) contents[k] = std::min(1.0, overlap / squares * overlap * 2 / n);
  }
  return contents;
}

NullBand band_of(std::vector<std::vector<double>> samples) {
  NullBand band;
  for (std::vector<double>& values : samples) {
    std::ranges::sort(values);
    const std::size_t tail = std::max<std::size_t>((values.size() + 1) / 40, 1) - 1;
    band.low.push_back(values[tail]);
    band.median.push_back(values[values.size() / 2]);
    band.high.push_back(values[values.size() - 1 - tail]);
  }
  return band;
}

}  // namespace gramscope::detail
