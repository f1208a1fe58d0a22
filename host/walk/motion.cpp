#include "walk/motion.hpp"

#include <cmath>

#include "walk/spread.hpp"

namespace gramscope::detail {
namespace {

constexpr Index kMostLags = 200;

Motion roots_of(Motion squares) {
  for (auto* lengths :
       {&squares.step_lengths, &squares.origin_distances, &squares.average_distances}) {
    for (double& length : *lengths) length = std::sqrt(std::max(0.0, length));
  }
  return squares;
}

Motion zeros(Index steps) {
  return {std::vector<double>(steps - 1), std::vector<double>(steps), std::vector<double>(steps)};
}

}  // namespace

void measure_motion(Job& job, const WalkGram& gram, SimulationResult& result) {
  Backend& device = job.device();
  const Array& matrix = gram.centred.matrix;
  const Index n = matrix.rows;
  const Index lags = std::min(kMostLags, n - 2);
  const std::vector<double> diagonal = download_values(device, diagonal_of(matrix));
  // A stride one longer skews the rows, so that each starts on the diagonal.
  const Matrix band =
      download(device, view_of(matrix.values(), n - 1, lags + 2, matrix.stride + 1, matrix.space));
  const auto entry = [&](Index i, Index j) {
    return i == j ? diagonal[i] : band(std::min(i, j), std::abs(i - j));
  };
  const auto overlap = [&](Index i, Index j) {
    return (entry(i + 1, j + 1) - entry(i + 1, j)) - (entry(i, j + 1) - entry(i, j));
  };
  Motion squares = zeros(n);
  for (Index t = 0; t + 1 < n; ++t) squares.step_lengths[t] = overlap(t, t);

  std::vector<double> counts(lags);
  result.lag_cosines.assign(lags, 0);
  // A step that is tiny beside the positions is lost in their rounding.
  const auto resolved = [&](Index t) { return squares.step_lengths[t] > 1e-11 * diagonal[t]; };
  for (Index t = 0; t + 2 < n; ++t) {
    for (Index lag = 1; lag <= std::min(lags, n - 2 - t); ++lag) {
      if (!resolved(t) || !resolved(t + lag)) continue;
      result.lag_cosines[lag - 1] +=
          overlap(t, t + lag) / std::sqrt(squares.step_lengths[t] * squares.step_lengths[t + lag]);
      ++counts[lag - 1];
    }
  }
  for (Index lag = 0; lag < lags; ++lag) result.lag_cosines[lag] /= std::max(1.0, counts[lag]);

  // The average's square is the mean square of the rows, less their spread about it.
  device.scan({}, matrix);
  const std::vector<double> above = download_values(device, diagonal_of(matrix));
  double excess = 0;
  double block = 0;
  for (Index t = 0; t < n; ++t) {
    const auto count = static_cast<double>(t + 1);
    excess += gram.squared_norms[t] - diagonal[t];
    block += 2 * above[t] - diagonal[t];
    squares.average_distances[t] = (excess + block / count) / count;
  }
  squares.origin_distances = gram.squared_norms;
  result.motion = roots_of(std::move(squares));
}

Motion measure_motion(WalkPanels& panels) {
  Motion squares = zeros(panels.whole().rows);
  std::vector<double> previous(panels.whole().cols), sum(previous.size());
  panels.for_each_on_host([&](Region region, ConstMatrixView block) {
    for (Index t = region.row; t < region.row + region.rows; ++t) {
      const double* x = block.row<double>(t - region.row);
      for (Index dim = 0; dim < block.cols; ++dim) {
        const double step = x[dim] - std::exchange(previous[dim], x[dim]);
        const double average = (sum[dim] += x[dim]) / static_cast<double>(t + 1);
        if (t > 0) squares.step_lengths[t - 1] += step * step;
        squares.origin_distances[t] += x[dim] * x[dim];
        squares.average_distances[t] += average * average;
      }
    }
  });
  return roots_of(std::move(squares));
}

Motion predict_motion(const Walk& walk, const Modes& modes) {
  const std::vector<double> variances = step_variances(walk);
  Motion squares = zeros(walk.steps);
  for (const Mode& mode : modes.all()) {
    Phase mean{modes.start(mode.recurrence), 0};
    Spread spread;
    double sum_mean = 0;
    double sum_variance = 0;
    Phase with_sum;  // The covariances of the sum of all positions so far with the phase.
    const auto square = [&](double expected, double variance) {
      return mode.dims_share * expected * expected + mode.noise_share * variance;
    };
    for (Index t = 0; t < walk.steps; ++t) {
      mean = mode.recurrence.step(mean, walk.drift);
      spread.advance(mode.recurrence, variances[t]);
      with_sum = mode.recurrence.step(with_sum, 0);
      sum_mean += mean.position;
      sum_variance += 2 * with_sum.position + spread.xx;
      with_sum = {with_sum.position + spread.xx, with_sum.velocity + spread.xv};
      if (t > 0) squares.step_lengths[t - 1] += square(mean.velocity, spread.vv);
      squares.origin_distances[t] += square(mean.position, spread.xx);
      squares.average_distances[t] += square(sum_mean, sum_variance) / std::pow(t + 1, 2);
    }
  }
  return roots_of(std::move(squares));
}

}  // namespace gramscope::detail
