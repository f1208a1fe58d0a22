#include "verdict/sign_flip.hpp"

#include <array>
#include <cmath>

namespace gramscope::detail {
namespace {

/// Lag 1, lags 2 to n/10, and the rest. The second band may be empty.
std::array<Lags, 3> lag_bands(Index steps) {
  const Index tenth = std::max<Index>((steps + 1) / 10, 1);
  return {{{1, 1}, {2, tenth}, {tenth + 1, steps - 1}}};
}

/// Every pattern of signs, up to a flip of all.
Array all_patterns(Backend& backend, Index steps) {
  const Index count = Index{1} << (steps - 1);
  std::vector<float> signs(count * steps);
  for (Index pattern = 0; pattern < count; ++pattern) {
    for (Index i = 0; i < steps; ++i) signs[pattern * steps + i] = (pattern >> i) % 2 == 0 ? 1 : -1;
  }
  return upload(backend, view_of(signs.data(), count, steps));
}

}  // namespace

RandomWalkTest sign_flip_test(const StepCosines& cosines, RandomSigns& signs, StopToken& stop) {
  constexpr Index kMostEnumerated = 12;
  constexpr Index kEffort = 4'000'000'000;
  const Index steps = cosines.count();
  RandomWalkTest test;
  const LagSums lags = cosines.lag_sums(0, steps);
  for (Index lag = 1; lag < steps; ++lag)
    test.lag_cosines.push_back(lags.cosines[lag] / static_cast<double>(steps - lag));
  double rounding_pull = 0;
  for (Index i = 0; i < steps; ++i) {
    if (i > 0) rounding_pull += cosines.rounding_pull(i);
    test.rounding_share += std::min(1.0, cosines.rounding_share(i)) / static_cast<double>(steps);
  }

  const bool enumerates = steps <= kMostEnumerated;
  const Array enumerated = enumerates ? all_patterns(cosines.backend(), steps) : Array();
  const ConstMatrixView patterns =
      enumerates ? ConstMatrixView(enumerated) : signs.patterns(flips_for(kEffort, steps), steps);
  const FormPrecision precision(steps);
  // For each pattern s, the largest over the bands of |Σ sᵢ sⱼ cᵢⱼ| / √(Σ cᵢⱼ²).
  std::vector<double> statistics(patterns.rows);
  for (const Lags band : lag_bands(steps)) {
    double sum = 0, squares = 0, pairs = 0;
    for (Index lag = band.shortest; lag <= band.longest; ++lag) {
      sum += lags.cosines[lag];
      squares += lags.squares[lag];
      pairs += static_cast<double>(steps - lag);
    }
    test.band_cosines.push_back(pairs > 0 ? sum / pairs : 0);
    // Steps that are orthogonal by construction leave only rounding, which is no evidence.
    if (!(squares > 1e-13 * pairs)) continue;
    const std::vector<double> flipped =
        LowerBand(cosines.backend(), cosines.block(0, steps), band, precision.type)
            .quadratic_forms(patterns, stop);
    for (Index pattern = 0; pattern < patterns.rows; ++pattern) {
      const double size = std::max(flipped[pattern], -flipped[pattern] - rounding_pull);
      statistics[pattern] = std::max(statistics[pattern], size / std::sqrt(squares));
    }
  }
  // The observed pattern is among the flips, which makes the p-value exact.
  const auto as_large = std::ranges::count_if(
      statistics, [&](double value) { return value >= statistics[0] * (1 - precision.tie); });
  test.flips = patterns.rows - 1;
  test.p_value = static_cast<double>(as_large) / static_cast<double>(patterns.rows);
  return test;
}

}  // namespace gramscope::detail
