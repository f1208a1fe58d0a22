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

/// The summed cosines between the steps that lie 1, 2, … apart, from the positions' Gram matrix.
/// `weights` holds each step's reciprocal length, or 0 to leave it out.
Array sum_lag_cosines(Backend& device, const Array& gram, std::vector<double> weights) {
  const Index pairs = gram.rows - 2;
  const Index lags = std::min(kMostLags, pairs);
  if (lags == 0) return {};
  // A stride one longer skews the rows, so that each starts on the diagonal. What runs past the end
  // of a row gets a weight of 0.
  const auto band = [&](Index row, Index offset) {
    return view_of(&gram.values()[row * (gram.stride + 1) + offset], pairs, lags, gram.stride + 1,
                   gram.space);
  };
  const Array overlaps(device, pairs, lags);
  device.axpby(1, band(1, 1), 0, overlaps);
  device.axpby(-1, band(1, 0), 1, overlaps);
  device.axpby(-1, band(0, 2), 1, overlaps);
  device.axpby(1, band(0, 1), 1, overlaps);
  weights.resize(pairs + lags + 1);
  const Array placed = upload(device, weights);
  // With a stride of 1, entry (t, lag − 1) is the weight of step t + lag.
  device.hadamard(view_of(placed.values() + 1, pairs, lags, 1, placed.space), overlaps);
  Array sums(device, 1, lags);
  device.gemm(1, cols_of(placed, 0, pairs), Transpose::no, overlaps, Transpose::no, 0, sums);
  return sums;
}

/// Divides each lag's sum by its number of pairs in which both steps have a weight.
std::vector<double> mean_lag_cosines(const Matrix& sums, const std::vector<double>& weights) {
  const Index pairs = std::ssize(weights) - 1;
  const Index lags = sums.cols();
  std::vector<float> counted(pairs + lags + 1);
  std::ranges::transform(weights, counted.begin(), [](double weight) { return weight > 0; });
  std::vector<float> counts(lags);
  for (Index t = 0; t < pairs; ++t) {
    for (Index lag = 0; lag < lags; ++lag) counts[lag] += counted[t] * counted[t + lag + 1];
  }
  std::vector<double> cosines(sums.data(), sums.data() + lags);
  for (Index lag = 0; lag < lags; ++lag) cosines[lag] /= std::max(1.0F, counts[lag]);
  return cosines;
}

}  // namespace

void measure_motion(Backend& device, const WalkGram& gram, SimulationResult& result) {
  const Array& matrix = gram.centred.matrix;
  const Index n = matrix.rows;
  const auto [beside_column, diagonal_column] =
      download_all(device, diagonal_of(matrix.block(0, 1, n - 1, n - 1)), diagonal_of(matrix));
  const double* beside = beside_column.data();
  const double* diagonal = diagonal_column.data();
  Motion squares = zeros(n);
  std::vector<double> weights(n - 1);
  for (Index t = 0; t + 1 < n; ++t) {
    const double square = (diagonal[t + 1] - beside[t]) - (beside[t] - diagonal[t]);
    squares.step_lengths[t] = square;
    // A step that is tiny beside the positions is lost in their rounding.
    if (square > 1e-11 * std::abs(diagonal[t])) weights[t] = 1 / std::sqrt(square);
  }
  const Array lag_sums = sum_lag_cosines(device, matrix, weights);

  // The average's square is the mean square of the rows, less their spread about it.
  device.scan({}, matrix);
  const auto [above, cosine_sums] = download_all(device, diagonal_of(matrix), lag_sums);
  result.lag_cosines = mean_lag_cosines(cosine_sums, weights);
  double excess = 0;
  double block = 0;
  for (Index t = 0; t < n; ++t) {
    const auto count = static_cast<double>(t + 1);
    excess += gram.squared_norms[t] - diagonal[t];
    block += 2 * above(t, 0) - diagonal[t];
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
    WalkState mean{modes.start(mode.recurrence), 0};
    Spread spread;
    double sum_mean = 0;
    double sum_variance = 0;
    WalkState with_sum;  // The covariances of the sum of all positions so far with the state.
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
