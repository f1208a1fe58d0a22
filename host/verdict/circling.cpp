#include "verdict/circling.hpp"

#include <algorithm>
#include <cmath>

#include "verdict/long_range.hpp"

namespace gramscope::detail {
namespace {

/// S(L) for each lag.
std::vector<double> distances_by_lag(const LagSums& lags) {
  std::vector<double> distances{lags.cosines[0]};
  for (std::size_t lag = 1; lag < lags.cosines.size(); ++lag)
    distances.push_back(distances.back() + 2 * lags.cosines[lag]);
  return distances;
}

/// The lag in [first, last] at which S is highest.
Index crest_between(const std::vector<double>& distances, Index first, Index last) {
  const auto begin = distances.begin();
  const Index end = std::min(last + 1, std::ssize(distances));
  return std::max_element(begin + first, begin + end) - begin;
}

/// The last lag before steps first oppose.
Index first_crest_of(const LagSums& lags) {
  const auto first = lags.cosines.begin() + 1;
  return std::find_if(first, lags.cosines.end(), [](double sum) { return sum <= 0; }) - first;
}

/// The most by which S falls between two lags in [first, last].
double largest_fall(const std::vector<double>& distances, Index first, Index last) {
  double highest = distances[first], fall = 0;
  for (Index lag = first; lag <= last && lag < std::ssize(distances); ++lag) {
    highest = std::max(highest, distances[lag]);
    fall = std::max(fall, highest - distances[lag]);
  }
  return fall;
}

Contrast contrast_at(const std::vector<double>& distances, Index lag, double p_value) {
  const double walk = std::max(distances[lag], 1.0);
  return {p_value, std::max(0.0, distances.back()) / walk, walk, lag};
}

/// Of the lags up to half the run that follow a fall of S, the one at which steps agree most
/// clearly; or 0.
Index period_of(const LagSums& lags, const std::vector<double>& distances) {
  Index period = 0;
  double highest = distances[0];
  bool has_fallen = false;
  for (Index lag = 1; lag <= std::ssize(distances) / 2; ++lag) {
    const bool agrees = has_fallen && lags.cosines[lag] > 0;
    if (agrees && (period == 0 || lags.tail_bound(lag) < lags.tail_bound(period))) period = lag;
    highest = std::max(highest, distances[lag]);
    has_fallen = has_fallen || distances[lag] < (1 - kNoticeableRatio) * highest;
  }
  return period;
}

}  // namespace

std::optional<Contrast> contrast_if_circling(const LagSums& lags, const Contrast& plain,
                                             bool is_directed) {
  constexpr double kClearRepeat = 0.01;
  const std::vector<double> distances = distances_by_lag(lags);
  const Index count = std::ssize(distances);
  const Index period = period_of(lags, distances);
  if (period == 0) return std::nullopt;
  const double fall_after = largest_fall(distances, period, 2 * period);
  if (fall_after < largest_fall(distances, 0, period) / 3) return std::nullopt;

  // Momentum raises the variance of a lag's sum by 1 + 2 Σ ρ², which is Bartlett's formula.
  const Index first_crest = first_crest_of(lags);
  double inflation = 1;
  for (Index lag = 1; lag <= first_crest; ++lag) {
    const double correlation = lags.cosines[lag] / static_cast<double>(count - lag);
    inflation += 2 * correlation * correlation;
  }
  // Half of all lags were tried.
  const double p_value =
      std::min(1.0, static_cast<double>(count) / 2 * lags.tail_bound(period, inflation));
  const double run = distances.back();
  const bool swing_rivals_drift = is_directed && fall_after > (run - plain.walk_distance) / 4;
  if (p_value > kClearRepeat && !swing_rivals_drift) return std::nullopt;

  if (run < distances[first_crest]) return contrast_at(distances, first_crest, p_value);
  // Circling hides momentum from the neighbours' cosine, so any memory that fits the run may be it.
  const Index highest_crest = crest_between(distances, 0, std::max(count / 3, period));
  if (run > distances[highest_crest]) return contrast_at(distances, highest_crest, plain.p_value);
  // Some walk between those two travels just as far.
  return Contrast{.walk_distance = run, .memory_rows = highest_crest};
}

Contrast contrast_at_crest(const LagSums& lags, const Contrast& plain) {
  const std::vector<double> distances = distances_by_lag(lags);
  const Index crest = crest_between(distances, plain.memory_rows, 2 * plain.memory_rows + 1);
  return contrast_at(distances, crest, plain.p_value);
}

Index turning_lag(const LagSums& lags, const Contrast& plain) {
  const std::vector<double> distances = distances_by_lag(lags);
  const Index crest = first_crest_of(lags);
  const bool turns_back = std::max(plain.walk_distance, distances.back()) < distances[crest] / 2;
  return turns_back && crest < plain.memory_rows ? crest : 0;
}

}  // namespace gramscope::detail
