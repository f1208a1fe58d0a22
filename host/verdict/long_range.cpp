#include "verdict/long_range.hpp"

#include <cmath>
#include <numeric>

#include "verdict/circling.hpp"
#include "verdict/median.hpp"
#include "verdict/sign_flip.hpp"

namespace gramscope::detail {
namespace {

/// A memory lasts until a correlation has fallen to 1%.
const double kForgotten = std::log(100.0);
constexpr Index kFewestMemories = 3;
constexpr Index kMostFlips = 2000;
/// No optimiser's memory holds a walk to this share of what independent steps cover, squared. Such
/// rows scatter around a point, or circle.
constexpr double kScatter = 0.25;

/// The cosines between steps. With `tangential`, each step that shrinks the weights first loses its
/// part along them.
class StepCosines {
 public:
  StepCosines(const Trajectory& trajectory, const Increments& increments, bool tangential)
      : trajectory_(trajectory), increments_(increments), shrinkage_(increments.count()) {
    for (Index i = 0; i < increments.count(); ++i) {
      const double along = step_with_row(i, i);
      if (tangential && along < 0) shrinkage_[i] = -along / row_with_row(i, i);
      // What is left of a purely radial step is rounding, which must not be scaled up.
      scales_.push_back(1 / std::sqrt(std::max(product(i, i), 1e-6 * increments.gram(i, i))));
    }
  }

  double operator()(Index i, Index j) const { return product(i, j) * scales_[i] * scales_[j]; }
  /// By how much the stored rounding of the row between them lowers the cosine of steps i − 1 and
  /// i.
  double rounding_pull(Index i) const {
    return increments_.rounding[i] * scales_[i] * scales_[i - 1];
  }

 private:
  /// Of the uncentred rows.
  double row_with_row(Index i, Index j) const {
    const Index a = increments_.rows[i], b = increments_.rows[j];
    return (trajectory_.squared_norms[a] + trajectory_.squared_norms[b] -
            trajectory_.squared_distance(a, b)) /
           2;
  }
  double step_with_row(Index i, Index j) const {
    return row_with_row(i + 1, j) - row_with_row(i, j);
  }
  double product(Index i, Index j) const {
    const double own = shrinkage_[i], other = shrinkage_[j];
    if (own == 0 && other == 0) return increments_.gram(i, j);
    return increments_.gram(i, j) + other * step_with_row(i, j) + own * step_with_row(j, i) +
           own * other * row_with_row(i, j);
  }

  const Trajectory& trajectory_;
  const Increments& increments_;
  std::vector<double> shrinkage_;
  std::vector<double> scales_;
};

/// Consecutive steps, and how long the optimiser remembers each.
struct StepRange {
  Index first = 0;
  Index count = 0;
  Index memory_rows = 0;      ///< The median over the steps.
  std::vector<double> times;  ///< Before each step, counted in memories.
  double duration = 0;        ///< In memories.

  /// Whether at least `memories` pass between the end of step j and the start of step i.
  bool lie_apart(Index i, Index j, double memories) const {
    return j < i && times[i] - times[j + 1] >= memories;
  }
};

/// The squared distance that unit steps cover is the sum of the cosines over all ordered pairs.
/// The near pairs, a step with itself among them, give that of a walk with the same short-range
/// correlation. The far pairs give what the run adds to it.
struct PairSums {
  double near = 0;
  double far = 0;
  double far_pairs = 0;
  double near_within_blocks = 0;
  Matrix far_by_blocks;  ///< Lower triangular.
};

/// For each step, its block. Steps within a memory must flip together, but ten blocks are needed
/// for a p-value.
std::vector<Index> blocks_of(const StepRange& range, double memories) {
  std::vector<Index> blocks(range.count);
  for (Index i = 1, start = 0; i < range.count; ++i) {
    const bool full =
        range.times[i] - range.times[start] >= memories || i - start >= range.count / 10;
    blocks[i] = blocks[i - 1] + (full ? 1 : 0);
    if (full) start = i;
  }
  return blocks;
}

PairSums sum_pairs(const StepCosines& cosines, const StepRange& range, double memories) {
  const std::vector<Index> blocks = blocks_of(range, memories);
  PairSums sums{.far_by_blocks = Matrix(blocks.back() + 1, blocks.back() + 1)};
  for (Index i = 0; i < range.count; ++i) {
    for (Index j = 0; j <= i; ++j) {
      const double both = (i == j ? 1 : 2) * cosines(range.first + i, range.first + j);
      if (range.lie_apart(i, j, memories)) {
        sums.far_by_blocks(blocks[i], blocks[j]) += both;
        sums.far += both;
        sums.far_pairs += 2;
      } else {
        sums.near += both;
        if (blocks[i] == blocks[j]) sums.near_within_blocks += both;
      }
    }
  }
  return sums;
}

/// By how much the stored rounding lowers the sum of the cosines.
double rounding_pull(const StepCosines& cosines, const StepRange& range) {
  double pull = 0;
  for (Index i = 1; i < range.count; ++i) pull += 2 * cosines.rounding_pull(range.first + i);
  return pull;
}

LagSums sum_lags(const StepCosines& cosines, const StepRange& range) {
  LagSums lags{std::vector<double>(range.count), std::vector<double>(range.count)};
  for (Index i = 0; i < range.count; ++i) {
    for (Index j = 0; j <= i; ++j) {
      const double cosine = cosines(range.first + i, range.first + j);
      lags.cosines[i - j] += cosine;
      lags.squares[i - j] += cosine * cosine;
    }
  }
  lags.cosines[1] += rounding_pull(cosines, range) / 2;
  return lags;
}

/// One over the effective dimension of the noise: the mean squared cosine between far changes of
/// step, uᵢ − uᵢ₋₁, which a drift leaves alone. About 200 × 200 pairs are sampled.
double cosine_variance(const StepCosines& cosines, const StepRange& range, double memories) {
  const auto changes = [&](Index i, Index j) {
    const Index a = range.first + i, b = range.first + j;
    return cosines(a, b) - cosines(a - 1, b) - cosines(a, b - 1) + cosines(a - 1, b - 1);
  };
  const Index stride = 1 + range.count / 200;
  double squares = 0, lengths = 0;
  for (Index i = 1; i < range.count; i += stride) {
    for (Index j = 1; range.lie_apart(i - 1, j, memories); j += stride) {
      squares += changes(i, j) * changes(i, j);
      lengths += changes(i, i) * changes(j, j);
    }
  }
  return lengths > 0 ? squares / lengths : 1;
}

/// Flips see only the signs of a few blocks, and so cannot tell a strong drift from a long memory.
/// The size of the cosines can, by Chebyshev's inequality: p ≤ Var(far) / far², where
/// Var(far) = 2 · far pairs · ℓ² · Var(cosine), and ℓ is the correlation length.
double chebyshev_p_value(const PairSums& sums, Index count, double variance_of_cosine) {
  const auto steps = static_cast<double>(count);
  const double near_pairs = steps * steps - sums.far_pairs;
  const double near_without_drift = sums.near - sums.far / sums.far_pairs * near_pairs;
  const double length = std::max(1.0, near_without_drift / steps);
  const double variance = 2 * sums.far_pairs * length * length * variance_of_cosine;
  return variance / (sums.far * sums.far);
}

class LongRangeTest {
 public:
  LongRangeTest(Backend& host, StopToken& stop, const Trajectory& trajectory,
                const Increments& increments, const PcaOptions& options)
      : host_(host),
        stop_(stop),
        trajectory_(trajectory),
        increments_(increments),
        options_(options),
        cosines_(trajectory, increments, false),
        tangential_(trajectory, increments, true) {}

  LongRange run() const {
    const Index count = increments_.count();
    LongRange result{judge(0, count)};
    if (result.finding == Movement::too_short) {
      // The memory is ln 100 / −ln γ training steps, and must fit into a third of the rows.
      const Index rows_for_a_memory = count / kFewestMemories;
      const double memory_steps = kForgotten / -std::log(options_.momentum);
      result.more_rows = std::max<Index>(kFewestMemories * result.memory_rows - count, 1);
      result.spacing = std::ceil(memory_steps / static_cast<double>(rows_for_a_memory));
      return result;
    }
    const std::vector<Index> edges = window_edges();
    for (std::size_t at = 1; at < edges.size() && edges.size() > 2; ++at)
      result.windows.push_back(judge(edges[at - 1], edges[at]));
    return result;
  }

 private:
  /// Each window grows until it lasts long enough to show something, and the last one takes what
  /// is left over.
  std::vector<Index> window_edges() const {
    constexpr Index kMostWindows = 8;
    constexpr Index kShortestWindow = 12;
    const Index count = increments_.count();
    const Index shortest = std::max(kShortestWindow, count / kMostWindows);
    std::vector<Index> edges{0};
    for (Index end = shortest; end <= count; end += std::max<Index>(1, shortest / 8)) {
      if (end - edges.back() >= shortest &&
          range_of(cosines_, edges.back(), end).duration >= 1.5 * kFewestMemories)
        edges.push_back(end);
    }
    edges.back() = count;
    return edges;
  }

  /// The rows after which the optimiser has forgotten a step over this gap: ln 100 / −ln ρ. The
  /// correlation ρ from row to row is γ to the power of the gap, and no more than the mean cosine
  /// between neighbours with like gaps.
  Index memory_of(const StepCosines& cosines, Index first, Index end, double gap) const {
    // Neighbours that oppose this strongly are jitter, and no memory.
    constexpr double kJitter = -0.3;
    double sum = 0, pairs = 0;
    for (Index i = first + 1; i < end; ++i) {
      const bool alike = increments_.gaps[i] <= 1.5 * gap && gap <= 1.5 * increments_.gaps[i];
      if (!alike) continue;
      sum += cosines(i, i - 1) + cosines.rounding_pull(i);
      ++pairs;
    }
    const double neighbours = pairs > 0 ? sum / pairs : 1;
    const double correlation = std::min(std::abs(neighbours), std::pow(options_.momentum, gap));
    if (neighbours < kJitter || !(correlation > 0.01)) return 1;
    return static_cast<Index>(std::ceil(kForgotten / -std::log(correlation)));
  }

  StepRange range_of(const StepCosines& cosines, Index first, Index end) const {
    const std::vector<double>& gaps = increments_.gaps;
    StepRange range{.first = first, .count = end - first, .times = {}};
    std::vector<double> memories;
    for (Index i = first; i < end; ++i) {
      const bool as_before = i > first && gaps[i] == gaps[i - 1];
      memories.push_back(as_before ? memories.back()
                                   : static_cast<double>(memory_of(cosines, first, end, gaps[i])));
      range.times.push_back(range.duration);
      // A little more, so that m times 1/m is never below 1.
      range.duration += (1 + 1e-9) / memories.back();
    }
    range.memory_rows = static_cast<Index>(median(memories));
    return range;
  }

  Stretch judge(Index first, Index end) const {
    Stretch stretch = measure(cosines_, first, end);
    if (stretch.finding == Movement::directed) {
      const Movement rest = measure(tangential_, first, end).finding;
      stretch.decay_explains = rest == Movement::diffusive || rest == Movement::confined;
    }
    return stretch;
  }

  Stretch measure(const StepCosines& cosines, Index first, Index end) const {
    const StepRange range = range_of(cosines, first, end);
    Stretch stretch{.first_step = static_cast<Index>(trajectory_.steps[increments_.rows[first]]),
                    .last_step = static_cast<Index>(trajectory_.steps[increments_.rows[end]]),
                    .memory_rows = range.memory_rows};
    if (range.duration < kFewestMemories) return stretch;
    const LagSums lags = sum_lags(cosines, range);
    Contrast found = contrast(cosines, range, 1);
    const double independent_distance =
        std::max(static_cast<double>(range.count) - rounding_pull(cosines, range), 1.0);
    const bool scatters = found.walk_distance < kScatter * independent_distance;
    const Movement finding = finding_of(found.p_value, found.travel_ratio);
    const bool directed = finding == Movement::directed;
    if (const auto circling = contrast_if_circling(lags, found, directed)) {
      found = *circling;
    } else if (scatters && directed) {
      found = contrast_at_crest(lags, found);
    } else if (scatters) {
      found = contrast(cosines, range, 0);
      // Flips of all pairs scatter widely where the steps keep to a few directions.
      if (found.travel_ratio < 1) found.p_value = std::min(found.p_value, 2 * lags.tail_bound(1));
    } else if (const Index turn = turning_lag(lags, found);
               turn > 0 && finding != Movement::confined) {
      found = contrast(cosines, range,
                       static_cast<double>(turn) / static_cast<double>(range.memory_rows));
    }
    stretch.p_value = std::max(found.p_value, 1.0 / kMostFlips);
    stretch.travel_ratio = found.travel_ratio;
    stretch.memory_rows = found.memory_rows;
    stretch.finding = finding_of(found.p_value, found.travel_ratio);
    return stretch;
  }

  /// Against a walk that has the run's correlation between steps less than `memories` apart.
  Contrast contrast(const StepCosines& cosines, const StepRange& range, double memories) const {
    const PairSums sums = sum_pairs(cosines, range, memories);
    // Stored rounding looks like confinement, and with steps below its spacing, at any lag.
    const double evidence =
        sums.far > 0 ? sums.far : std::min(0.0, sums.far + rounding_pull(cosines, range));
    // Flips take neighbouring blocks for independent, and so scatter too little by this factor.
    const double widening =
        sums.near_within_blocks > 0 ? std::max(1.0, sums.near / sums.near_within_blocks) : 1;
    double p_value = flip_p_value(sums.far_by_blocks, evidence / widening);
    if (evidence > 0) {
      const double variance = cosine_variance(cosines, range, memories);
      p_value = std::min(p_value, chebyshev_p_value(sums, range.count, variance));
    }
    return {.p_value = p_value,
            .travel_ratio = std::max(0.0, 1 + evidence / std::max(sums.near, 1.0)),
            .walk_distance = sums.near,
            .memory_rows = std::lround(memories * static_cast<double>(range.memory_rows))};
  }

  /// Twice the share of flips s of the blocks for which sᵀ A s lies as far out as `sum`, on its
  /// side. Each side counts alone, since few loud directions skew the distribution.
  double flip_p_value(const Matrix& by_blocks, double sum) const {
    if (sum == 0) return 1;
    stop_.check();
    const Index blocks = by_blocks.rows();
    const Index flips = std::clamp<Index>(2'000'000'000 / (blocks * blocks), 200, kMostFlips);
    const Matrix signs = random_signs(flips, blocks, options_.seed);
    Matrix images(flips, blocks);
    host_.product(signs.view(), by_blocks.view(), {}, images.view());
    // The first pattern is the observed one.
    Index as_far_out = 0;
    for (Index flip = 1; flip < flips; ++flip) {
      const double flipped =
          std::inner_product(&signs(flip, 0), &signs(flip, 0) + blocks, &images(flip, 0), 0.0);
      as_far_out += flipped / sum >= 1 - 1e-12 ? 1 : 0;
    }
    return std::min(1.0, static_cast<double>(1 + 2 * as_far_out) / static_cast<double>(flips));
  }

  Backend& host_;
  StopToken& stop_;
  const Trajectory& trajectory_;
  const Increments& increments_;
  const PcaOptions& options_;
  StepCosines cosines_;
  StepCosines tangential_;
};

}  // namespace

Movement finding_of(double p_value, double travel_ratio) {
  if (p_value > kLevel || std::abs(travel_ratio - 1) < kNoticeableRatio) return Movement::diffusive;
  return travel_ratio > 1 ? Movement::directed : Movement::confined;
}

LongRange long_range_test(Backend& host, StopToken& stop, const Trajectory& trajectory,
                          const Increments& increments, const PcaOptions& options) {
  return LongRangeTest(host, stop, trajectory, increments, options).run();
}

}  // namespace gramscope::detail
