#include "verdict/sign_flip.hpp"

#include <array>
#include <cmath>
#include <random>

namespace gramscope::detail {
namespace {

constexpr Index kBands = 3;

/// Lag 1, lags 2 to n/10, and the rest.
Index band_of(Index lag, Index steps) { return lag == 1 ? 0 : lag <= (steps + 1) / 10 ? 1 : 2; }

/// Every pattern up to a flip of all, where they are few. Otherwise as many as a fixed effort buys.
Matrix choose_signs(Index steps, std::uint64_t seed) {
  constexpr Index kMostEnumerated = 12;
  if (steps > kMostEnumerated) {
    return random_signs(std::clamp<Index>(4'000'000'000 / (steps * steps), 200, 2000), steps, seed);
  }
  Matrix signs(Index{1} << (steps - 1), steps);
  for (Index pattern = 0; pattern < signs.rows(); ++pattern) {
    for (Index i = 0; i < steps; ++i) signs(pattern, i) = (pattern >> i) % 2 == 0 ? 1 : -1;
  }
  return signs;
}

class Cosines {
 public:
  explicit Cosines(const Increments& increments) : gram_(increments.gram) {
    for (Index i = 0; i < increments.count(); ++i) scales_.push_back(1 / std::sqrt(gram_(i, i)));
  }
  double operator()(Index i, Index j) const { return gram_(i, j) * scales_[i] * scales_[j]; }
  double scale(Index i) const { return scales_[i]; }

 private:
  const Matrix& gram_;
  std::vector<double> scales_;
};

/// For each pattern and band, Σ sᵢ sⱼ cos(i, j) over its pairs, as products on blocks of rows.
Matrix band_sums(Backend& host, StopToken& stop, const Cosines& cosines, const Matrix& signs) {
  constexpr Index kBlock = 128;
  const Index steps = signs.cols();
  Matrix sums(signs.rows(), kBands);
  Matrix partial(signs.rows(), kBlock);
  for (Index first = 0; first < steps; first += kBlock) {
    stop.check();
    const Index height = std::min(kBlock, steps - first);
    for (Index band = 0; band < kBands; ++band) {
      const Index longest_lag = std::array{Index{1}, (steps + 1) / 10, steps}[band];
      const Index begin = std::max<Index>(0, first - longest_lag);
      Matrix masked(height, first + height - begin);
      for (Index i = first; i < first + height; ++i) {
        for (Index j = begin; j < i; ++j)
          masked(i - first, j - begin) = band_of(i - j, steps) == band ? cosines(i, j) : 0;
      }
      host.product(cols_of(signs.view(), begin, masked.cols()), masked.view(), {},
                   cols_of(partial.view(), 0, height));
      for (Index pattern = 0; pattern < signs.rows(); ++pattern) {
        for (Index i = 0; i < height; ++i)
          sums(pattern, band) += signs(pattern, first + i) * partial(pattern, i);
      }
    }
  }
  return sums;
}

}  // namespace

Matrix random_signs(Index rows, Index cols, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  Matrix signs(rows, cols);
  for (Index at = 0; at < rows * cols; ++at)
    signs.data()[at] = at < cols || random() % 2 == 0 ? 1 : -1;
  return signs;
}

RandomWalkTest sign_flip_test(Backend& host, StopToken& stop, const Increments& increments,
                              std::uint64_t seed) {
  const Index steps = increments.count();
  const Cosines cosines(increments);
  RandomWalkTest test;
  test.lag_cosines.resize(steps - 1);
  std::array<double, kBands> squares{};
  std::array<double, kBands> pairs{};
  // The rounding of a row enters the steps on both sides of it with opposite signs.
  double rounding_pull = 0;
  for (Index i = 0; i < steps; ++i) {
    for (Index j = 0; j < i; ++j) {
      const double cosine = cosines(i, j);
      test.lag_cosines[i - j - 1] += cosine / static_cast<double>(steps - (i - j));
      squares[band_of(i - j, steps)] += cosine * cosine;
      ++pairs[band_of(i - j, steps)];
    }
    if (i > 0) rounding_pull += increments.rounding[i] * cosines.scale(i) * cosines.scale(i - 1);
    const double share =
        (increments.rounding[i] + increments.rounding[i + 1]) / increments.gram(i, i);
    test.rounding_share += std::min(1.0, share) / static_cast<double>(steps);
  }

  const Matrix sums = band_sums(host, stop, cosines, choose_signs(steps, seed));
  const auto statistic = [&](Index pattern) {
    double largest = 0;
    for (Index band = 0; band < kBands; ++band) {
      const double sum = sums(pattern, band);
      const double size = sum > 0 ? sum : std::max(0.0, -sum - rounding_pull);
      // Steps that are orthogonal by construction leave only rounding, which is no evidence.
      if (squares[band] > 1e-13 * pairs[band])
        largest = std::max(largest, size / std::sqrt(squares[band]));
    }
    return largest;
  };
  // The observed pattern is among the flips, which makes the p-value exact.
  Index as_large = 0;
  for (Index pattern = 0; pattern < sums.rows(); ++pattern) {
    as_large += statistic(pattern) >= statistic(0) * (1 - 1e-12) ? 1 : 0;
  }
  test.flips = sums.rows() - 1;
  test.p_value = static_cast<double>(as_large) / static_cast<double>(sums.rows());
  for (Index band = 0; band < kBands; ++band) {
    test.band_cosines.push_back(pairs[band] > 0 ? sums(0, band) / pairs[band] : 0);
  }
  return test;
}

}  // namespace gramscope::detail
