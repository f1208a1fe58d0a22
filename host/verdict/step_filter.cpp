#include "verdict/step_filter.hpp"

#include <array>
#include <cmath>
#include <map>

namespace gramscope::detail {
namespace {

enum State : std::uint8_t { kOffset, kCarried, kPull, kFirstCarried, kFirstPull, kStates };
constexpr int kMoving = kFirstCarried;
using Column = std::array<double, kStates>;
using Square = std::array<Column, kStates>;

/// One row of a map, applied to the moving states. The offset acts on nothing but itself.
inline double mapped(const Square& map, int row, double offset, double carried, double pull) {
  return (row == kOffset ? offset : 0) + map[row][kCarried] * carried + map[row][kPull] * pull;
}

/// map · matrix, for a map that leaves the starting values as they are.
Square times(const Square& map, Square matrix) {
  for (int j = 0; j < kStates; ++j) {
    const double offset = matrix[kOffset][j], carried = matrix[kCarried][j],
                 pull = matrix[kPull][j];
    for (int i = 0; i < kMoving; ++i) matrix[i][j] = mapped(map, i, offset, carried, pull);
  }
  return matrix;
}

/// spread ← map · spread · mapᵀ, for a symmetric `spread`.
void carry_through(const Square& map, Square& spread) {
  const Square half = times(map, spread);
  for (int i = 0; i < kMoving; ++i) {
    for (int j = 0; j <= i; ++j) {
      spread[i][j] = spread[j][i] =
          mapped(map, j, half[i][kOffset], half[i][kCarried], half[i][kPull]);
    }
    for (int j = kMoving; j < kStates; ++j) spread[i][j] = spread[j][i] = half[i][j];
  }
}

/// Noise reaches only the moving states.
void add_noise(double variance, const Square& noise, Square& spread) {
  for (int i = 0; i < kMoving; ++i) {
    for (int j = 0; j < kMoving; ++j) spread[i][j] += variance * noise[i][j];
  }
}

/// What some training steps do to the states, and the covariance that unit noise adds.
struct Span {
  Square map{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
  Square noise{};

  Span then(const Span& later) const {
    Span both{times(later.map, map), noise};
    carry_through(later.map, both.noise);
    add_noise(1, later.noise, both.noise);
    return both;
  }
};

Span span_of(Recurrence recurrence, double steps) {
  // A step is carried + pull + noise, and enters the three states with these weights.
  const Column effect{1, recurrence.momentum, -recurrence.alpha};
  Span power{{{{1, 1, 1}, {0, effect[1], effect[1]}, {0, effect[2], 1 + effect[2]}}}};
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) power.noise[i][j] = effect[i] * effect[j];
  }
  Span result;
  for (auto left = static_cast<Index>(steps); left > 0; left /= 2) {
    if (left % 2 == 1) result = result.then(power);
    if (left > 1) power = power.then(power);
  }
  return result;
}

/// Advances the inner products of the states with other vectors, from `begin` on, over one step,
/// whose own inner products with them are `step`, and writes the surprise's if `surprise` is given.
void advance_products(const Square& map, const Column& gain, const double* step, Index begin,
                      Matrix& states, double* surprise) {
  double* offset = &states(kOffset, 0);
  double* carried = &states(kCarried, 0);
  double* pull = &states(kPull, 0);
  double* first_carried = &states(kFirstCarried, 0);
  double* first_pull = &states(kFirstPull, 0);
  const Square m = map;
  const Column k = gain;
  const Index end = states.cols();
  for (Index j = begin; j < end && surprise != nullptr; ++j) {
    surprise[j] = step[j] - (offset[j] + m[0][1] * carried[j] + m[0][2] * pull[j]);
  }
#pragma omp simd
  for (Index j = begin; j < end; ++j) {
    const double u = carried[j];
    const double g = pull[j];
    const double news = step[j] - (offset[j] + m[0][1] * u + m[0][2] * g);
    first_carried[j] += k[kFirstCarried] * news;
    first_pull[j] += k[kFirstPull] * news;
    offset[j] = k[0] * news;
    carried[j] = m[1][1] * u + m[1][2] * g + k[1] * news;
    pull[j] = m[2][1] * u + m[2][2] * g + k[2] * news;
  }
}

}  // namespace

Filtered run_filter(const Increments& increments, Recurrence recurrence,
                    const std::vector<double>& variances, Matrix* inner) {
  constexpr double kUnknown = 1e8;
  const Index count = increments.count();
  const Matrix& gram = increments.gram;
  Filtered result;
  result.surprises.reserve(count);
  result.expected.reserve(count);
  // Most gaps between rows recur.
  std::map<double, Span> spans;
  const auto span_at = [&](Index i) -> const Span& {
    const auto [place, is_new] = spans.try_emplace(increments.gaps[i]);
    if (is_new) place->second = span_of(recurrence, increments.gaps[i]);
    return place->second;
  };
  const Square& first_map = span_at(0).map;
  Square spread{};
  spread[kOffset][kOffset] = increments.rounding[0];
  for (const auto& [state, first] : {std::pair{kCarried, kFirstCarried}, {kPull, kFirstPull}}) {
    // Wide enough to explain any first step. A process that has forgotten its start by the next row
    // cannot be told from one that forgets a little more slowly.
    const double effect =
        std::pow(first_map[kOffset][state], 2) + std::pow(first_map[kCarried][state], 2);
    if (effect < 1e-18) result.deviance = INFINITY;
    const double prior = kUnknown * std::max(gram(0, 0), gram(1, 1)) / std::max(effect, 1e-18);
    spread[state][state] = spread[state][first] = spread[first][state] = spread[first][first] =
        prior;
    result.deviance -= std::log(prior);
  }

  // The states' inner products with each other, with the steps, and with the caller's vectors.
  Square own{};
  Matrix with_steps(kStates, count);
  Matrix with_others(kStates, inner != nullptr ? inner->cols() : 0);
  double misfit = 0;
  for (Index i = 0; i < count; ++i) {
    const Span& span = span_at(i);
    carry_through(span.map, spread);
    add_noise(variances[i], span.noise, spread);
    carry_through(span.map, own);
    const double expected = spread[0][0] + increments.rounding[i + 1];
    // The offset is kept relative to the new stored row, so the whole step comes off it.
    const Column first_column = spread[0];
    Column gain{};
    for (int a = 0; a < kStates; ++a) gain[a] = first_column[a] / expected - (a == kOffset ? 1 : 0);
    for (int a = 0; a < kStates; ++a) {
      const double share = first_column[a] / expected;
      for (int b = 0; b <= a; ++b) spread[b][a] = spread[a][b] -= share * first_column[b];
    }

    Column with_surprise{};
    for (int a = 0; a < kStates; ++a) {
      for (int b = 0; b < kMoving; ++b) with_surprise[a] += span.map[a][b] * with_steps(b, i);
      if (a >= kMoving) with_surprise[a] = with_steps(a, i);
      with_surprise[a] -= own[a][kOffset];
    }
    const double surprise = gram(i, i) - 2 * with_surprise[kOffset] - own[0][0];
    with_surprise[kOffset] = 0;
    for (int a = 0; a < kStates; ++a) own[a][kOffset] = own[kOffset][a] = 0;
    for (int a = 0; a < kStates; ++a) {
      for (int b = 0; b <= a; ++b) {
        own[b][a] = own[a][b] +=
            gain[a] * with_surprise[b] + with_surprise[a] * gain[b] + gain[a] * gain[b] * surprise;
      }
    }
    result.surprises.push_back(surprise);
    result.expected.push_back(expected);
    result.deviance += std::log(i < kLeadingSteps ? expected : surprise);
    if (i >= kLeadingSteps) {
      misfit += surprise / expected;
      result.least_noise_share =
          std::min(result.least_noise_share, variances[i] * span.noise[0][0] / expected);
    }
    advance_products(span.map, gain, &gram(i, 0), i + 1, with_steps, nullptr);
    if (inner == nullptr) continue;
    const std::vector<double> step(&(*inner)(i, 0), &(*inner)(i, 0) + inner->cols());
    advance_products(span.map, gain, step.data(), 0, with_others, &(*inner)(i, 0));
  }

  // The starting values get the covariance that suits their estimates best. It cannot be negative,
  // so a pull that is smaller than the noise of its own estimate counts against the process.
  result.squared_pull = own[kFirstPull][kFirstPull];
  result.pull_variance =
      spread[kFirstPull][kFirstPull] * misfit / static_cast<double>(count - kLeadingSteps);
  const double explained =
      own[kFirstCarried][kFirstPull] / result.squared_pull * own[kFirstCarried][kFirstPull];
  const double share = std::min(1.0, result.squared_pull / result.pull_variance);
  result.deviance += std::log(result.squared_pull) +
                     std::log(own[kFirstCarried][kFirstCarried] - explained) + share - 1 -
                     std::log(share);
  if (std::isnan(result.deviance) || result.deviance < -1e300) result.deviance = INFINITY;
  return result;
}

}  // namespace gramscope::detail
