#include "verdict/long_range.hpp"

#include <cmath>
#include <numeric>

#include "verdict/sign_flip.hpp"

namespace gramscope::detail {
namespace {

/// A memory lasts until a correlation has fallen to 1%.
const double kForgotten = std::log(100.0);
constexpr double kFewestMemories = 3;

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
    constexpr Index kMostWindows = 8;
    constexpr Index kShortestWindow = 12;
    const Index count = increments_.count();
    LongRange result{judge(0, count)};
    if (result.finding == Movement::too_short) {
      const Index memories = count / 3;
      result.more_rows = std::max<Index>(3 * result.memory_rows - count, 1);
      result.spacing =
          std::ceil(kForgotten / -std::log(options_.momentum) / static_cast<double>(memories));
      return result;
    }
    // Each window grows until it lasts long enough, and the last one takes what is left over.
    const Index least = std::max(kShortestWindow, count / kMostWindows);
    std::vector<Index> ends{0};
    for (Index end = least; end <= count; end += std::max<Index>(1, least / 8)) {
      if (end - ends.back() >= least && lasts(memories_of(cosines_, ends.back(), end)))
        ends.push_back(end);
    }
    ends.back() = count;
    for (std::size_t at = 1; at < ends.size() && ends.size() > 2; ++at)
      result.windows.push_back(judge(ends[at - 1], ends[at]));
    return result;
  }

 private:
  /// For each step, the rows after which the optimiser has forgotten it. Momentum decays from row
  /// to row by γ to the power of the gap, and by no more than the cosine between like neighbours.
  std::vector<Index> memories_of(const StepCosines& cosines, Index first, Index end) const {
    const std::vector<double>& gaps = increments_.gaps;
    std::vector<Index> memories;
    for (Index i = first; i < end; ++i) {
      if (i > first && gaps[i] == gaps[i - 1]) {
        memories.push_back(memories.back());
        continue;
      }
      double sum = 0, pairs = 0;
      for (Index j = first + 1; j < end; ++j) {
        if (gaps[j] > 1.5 * gaps[i] || gaps[i] > 1.5 * gaps[j]) continue;
        sum += cosines(j, j - 1) + cosines.rounding_pull(j);
        ++pairs;
      }
      const double decay =
          std::min(pairs > 0 ? sum / pairs : 1, std::pow(options_.momentum, gaps[i]));
      memories.push_back(decay > 0.01 ? static_cast<Index>(std::ceil(kForgotten / -std::log(decay)))
                                      : 1);
    }
    return memories;
  }

  /// The time before each step, and after the last, counted in memories.
  static std::vector<double> clock_of(const std::vector<Index>& memories) {
    std::vector<double> clock{0};
    for (const Index rows : memories)
      clock.push_back(clock.back() + (1 + 1e-9) / static_cast<double>(rows));
    return clock;
  }
  static bool lasts(const std::vector<Index>& memories) {
    return clock_of(memories).back() >= kFewestMemories;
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
    std::vector<Index> memories = memories_of(cosines, first, end);
    const std::vector<double> clock = clock_of(memories);
    std::ranges::sort(memories);
    Stretch stretch{static_cast<Index>(trajectory_.steps[increments_.rows[first]]),
                    static_cast<Index>(trajectory_.steps[increments_.rows[end]])};
    stretch.memory_rows = memories[memories.size() / 2];
    if (clock.back() < kFewestMemories) return stretch;
    const double short_range = compare(cosines, first, clock, 1, stretch);
    // Rows that scatter around a point undo each step with the next. No optimiser's memory does
    // that.
    if (stretch.finding != Movement::directed && short_range < 0.25) {
      stretch.memory_rows = 0;
      compare(cosines, first, clock, 0, stretch);
    }
    return stretch;
  }

  /// Tests the pairs of steps with at least `memory` between them on the clock. Returns the squared
  /// distance that the other pairs cover, over that of independent steps.
  double compare(const StepCosines& cosines, Index first, const std::vector<double>& clock,
                 double memory, Stretch& stretch) const {
    const Index count = std::ssize(clock) - 1;
    // Steps within a memory must flip together, but ten blocks are needed for a p-value.
    std::vector<Index> blocks(count);
    for (Index i = 1, start = 0; i < count; ++i) {
      const bool full = clock[i] - clock[start] >= memory || i - start >= count / 10;
      blocks[i] = blocks[i - 1] + (full ? 1 : 0);
      if (full) start = i;
    }
    Matrix far_sums(blocks.back() + 1, blocks.back() + 1);
    double far = 0, near = 0, near_within_blocks = 0, pull = 0;
    for (Index i = 0; i < count; ++i) {
      for (Index j = 0; j <= i; ++j) {
        const double both = (i == j ? 1 : 2) * cosines(first + i, first + j);
        if (j < i && clock[i] - clock[j + 1] >= memory) {
          far_sums(blocks[i], blocks[j]) += both;
          far += both;
        } else {
          near += both;
          if (blocks[i] == blocks[j]) near_within_blocks += both;
        }
      }
      if (i > 0) pull += 2 * cosines.rounding_pull(first + i);
    }
    // Stored rounding looks like confinement, and with steps below its spacing, at any lag.
    const double evidence = far > 0 ? far : std::min(0.0, far + pull);
    const double widening = near_within_blocks > 0 ? std::max(1.0, near / near_within_blocks) : 1;
    stretch.p_value = p_value(far_sums, std::abs(evidence) / widening);
    stretch.travel_ratio = std::max(0.0, 1 + evidence / std::max(near, 1.0));
    stretch.finding = finding_of(stretch);
    return near / std::max(static_cast<double>(count) - pull, 1.0);
  }

  /// The share of flips of the blocks that make the sum as large as this.
  double p_value(const Matrix& sums, double size) const {
    stop_.check();
    const Index blocks = sums.rows();
    const Matrix signs = random_signs(
        std::clamp<Index>(2'000'000'000 / (blocks * blocks), 200, 2000), blocks, options_.seed);
    Matrix images(signs.rows(), blocks);
    host_.product(signs.view(), sums.view(), {}, images.view());
    // The first pattern is the observed one.
    Index as_large = 1;
    for (Index flip = 1; flip < signs.rows(); ++flip) {
      const double sum =
          std::inner_product(&signs(flip, 0), &signs(flip, 0) + blocks, &images(flip, 0), 0.0);
      as_large += std::abs(sum) >= size * (1 - 1e-12) ? 1 : 0;
    }
    return static_cast<double>(as_large) / static_cast<double>(signs.rows());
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

Movement finding_of(const Stretch& stretch) {
  // With millions of dimensions everything is significant, so a departure must also have some size.
  constexpr double kNoticeable = 0.03;
  if (!stretch.p_value) return Movement::too_short;
  if (*stretch.p_value > kLevel || std::abs(*stretch.travel_ratio - 1) < kNoticeable)
    return Movement::diffusive;
  return *stretch.travel_ratio > 1 ? Movement::directed : Movement::confined;
}

LongRange long_range_test(Backend& host, StopToken& stop, const Trajectory& trajectory,
                          const Increments& increments, const PcaOptions& options) {
  return LongRangeTest(host, stop, trajectory, increments, options).run();
}

}  // namespace gramscope::detail
