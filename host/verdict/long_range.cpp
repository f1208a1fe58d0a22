#include "verdict/long_range.hpp"

#include <cmath>
#include <numeric>

#include "verdict/circling.hpp"
#include "verdict/memory.hpp"

namespace gramscope::detail {
namespace {

constexpr Index kFewestMemories = 3;
/// No optimiser's memory holds a walk to this share of what independent steps cover, squared. Such
/// rows scatter around a point, or circle.
constexpr double kScatter = 0.25;

/// The squared distance that unit steps cover is the sum of the cosines over all ordered pairs.
/// The near pairs, a step with itself among them, give that of a walk with the same short-range
/// correlation. The far pairs give what the run adds to it.
struct PairSums {
  double near = 0;
  double far = 0;
  double far_pairs = 0;
  double near_within_blocks = 0;
  LowerBand far_by_blocks;  ///< With each pair once.
};

/// The first step of each block, and the end of the last. Steps within a memory must flip together,
/// but ten blocks are needed for a p-value. No block holds a far pair.
std::vector<double> block_edges(const StepRange& range, double memories) {
  std::vector<double> edges{0};
  for (Index i = 1, start = 0; i < range.count; ++i) {
    const bool full =
        range.times[i] - range.times[start] >= memories || i - start >= range.count / 10;
    if (!full) continue;
    start = i;
    edges.push_back(static_cast<double>(i));
  }
  edges.push_back(static_cast<double>(range.count));
  return edges;
}

/// The sum of `matrix` over the columns from first[i] up to last[i] of each row i, on the backend.
Array row_range_sums(Backend& backend, ConstMatrixView matrix, const double* first,
                     const double* last) {
  const Array whole_width = upload(backend, std::vector{0.0, static_cast<double>(matrix.cols)});
  Array sums(backend, matrix.rows, 1);
  backend.block_sums(matrix, {nullptr, whole_width.values(), first, last}, sums);
  return sums;
}

double total_of(const Matrix& column) {
  return std::accumulate(column.data(), column.data() + column.rows(), 0.0);
}

PairSums sum_pairs(const StepCosines& cosines, const StepRange& range, double memories) {
  // Along row i, the far pairs end, then the step's own block starts, and then comes the diagonal.
  enum Mark : std::uint8_t { kFarEnd, kBlockStart, kDiagonal, kMarks };
  const std::vector<Index> far_counts = range.far_counts(memories);
  const std::vector<double> edges = block_edges(range, memories);
  Matrix marks(kMarks, range.count);
  double diagonal = 0, far_pairs = 0;
  for (Index i = 0, block = 0; i < range.count; ++i) {
    if (static_cast<double>(i) == edges[block + 1]) ++block;
    marks(kFarEnd, i) = static_cast<double>(far_counts[i]);
    marks(kBlockStart, i) = edges[block];
    marks(kDiagonal, i) = static_cast<double>(i);
    diagonal += cosines.with_itself(range.first + i);
    far_pairs += 2 * marks(kFarEnd, i);
  }

  Backend& backend = cosines.backend();
  const ConstMatrixView matrix = cosines.block(range.first, range.count);
  const Array placed_marks = upload(backend, marks.view()), placed_edges = upload(backend, edges);
  const auto at = [&](Mark mark) { return placed_marks.row<double>(mark); };
  const Index blocks = std::ssize(edges) - 1;
  const double* cuts = blocks == range.count ? nullptr : placed_edges.values();
  LowerBand far_by_blocks(backend, blocks, {1, blocks - 1}, FormPrecision(blocks).type);
  backend.block_sums(matrix, {cuts, cuts, nullptr, at(kFarEnd)}, far_by_blocks.view());
  const auto [far, near, within_blocks] =
      download_all(backend, row_range_sums(backend, matrix, nullptr, at(kFarEnd)),
                   row_range_sums(backend, matrix, at(kFarEnd), at(kDiagonal)),
                   row_range_sums(backend, matrix, at(kBlockStart), at(kDiagonal)));
  return {.near = diagonal + 2 * total_of(near),
          .far = 2 * total_of(far),
          .far_pairs = far_pairs,
          .near_within_blocks = diagonal + 2 * total_of(within_blocks),
          .far_by_blocks = std::move(far_by_blocks)};
}

/// By how much the stored rounding lowers the sum of the cosines.
double rounding_pull(const StepCosines& cosines, const StepRange& range) {
  double pull = 0;
  for (Index i = 1; i < range.count; ++i) pull += 2 * cosines.rounding_pull(range.first + i);
  return pull;
}

/// One over the effective dimension of the noise: the mean squared cosine between far changes of
/// step, uᵢ − uᵢ₋₁, which a drift leaves alone. About 200 × 200 pairs are sampled.
double cosine_variance(const StepCosines& cosines, const StepRange& range, double memories) {
  const Index stride = 1 + range.count / 200;
  const Index samples = ceil_div(range.count - 1, stride);
  const std::vector<Index> far_counts = range.far_counts(memories);
  Matrix changes(kDifferenceFields, samples);
  std::vector<double> far_samples(samples);
  // Σ ‖a‖² over the changes a before each one, and Σ ‖a‖² ‖b‖² over the far pairs.
  std::vector<double> earlier_lengths{0};
  double lengths = 0;
  for (Index sample = 0; sample < samples; ++sample) {
    const Index i = 1 + sample * stride, step = range.first + i;
    changes(kDifferenceTo, sample) = static_cast<double>(i);
    changes(kDifferenceFrom, sample) = static_cast<double>(i - 1);
    changes(kDifferenceScale, sample) = 1;
    const Index far = ceil_div(std::max<Index>(far_counts[i - 1] - 1, 0), stride);
    far_samples[sample] = static_cast<double>(far);
    const double length =
        cosines.with_itself(step) + cosines.with_itself(step - 1) - 2 * cosines.with_previous(step);
    lengths += length * earlier_lengths[far];
    earlier_lengths.push_back(earlier_lengths.back() + length);
  }
  if (!(lengths > 0)) return 1;

  Backend& backend = cosines.backend();
  const Array products(backend, samples, samples);
  backend.difference_products(cosines.block(range.first, range.count),
                              upload(backend, changes.view()), INFINITY, products);
  backend.hadamard(products, products);
  const Array squares =
      row_range_sums(backend, products, nullptr, upload(backend, far_samples).values());
  return total_of(download(backend, squares)) / lengths;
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

bool is_directed(const Stretch& stretch) { return stretch.finding == Movement::directed; }

class LongRangeTest {
 public:
  LongRangeTest(StepCosines& cosines, RandomSigns& signs, StopToken& stop, double momentum)
      : cosines_(cosines), signs_(signs), stop_(stop), momentum_(momentum) {}

  LongRange run() {
    const Index count = cosines_.count();
    LongRange result{measure(0, count)};
    if (result.finding == Movement::too_short) {
      // The memory in training steps must fit into a third of the rows.
      const Index rows_for_a_memory = count / kFewestMemories;
      result.more_rows = std::max<Index>(kFewestMemories * result.memory_rows - count, 1);
      result.spacing = std::ceil(memory_for(momentum_) / static_cast<double>(rows_for_a_memory));
      return result;
    }
    const std::vector<Index> edges = window_edges();
    for (std::size_t at = 1; at < edges.size() && edges.size() > 2; ++at)
      result.windows.push_back(measure(edges[at - 1], edges[at]));

    if (!is_directed(result) && std::ranges::none_of(result.windows, is_directed)) return result;
    cosines_.remove_shrinking();
    check_for_decay(result, 0, count);
    for (std::size_t at = 0; at < result.windows.size(); ++at)
      check_for_decay(result.windows[at], edges[at], edges[at + 1]);
    return result;
  }

 private:
  /// Each window grows until it lasts long enough to show something, and the last one takes what
  /// is left over.
  std::vector<Index> window_edges() const {
    constexpr Index kMostWindows = 8;
    constexpr Index kShortestWindow = 12;
    const Index count = cosines_.count();
    const Index shortest = std::max(kShortestWindow, count / kMostWindows);
    std::vector<Index> edges{0};
    for (Index end = shortest; end <= count; end += std::max<Index>(1, shortest / 8)) {
      if (end - edges.back() >= shortest &&
          StepRange(cosines_, edges.back(), end, momentum_).duration >= 1.5 * kFewestMemories)
        edges.push_back(end);
    }
    edges.back() = count;
    return edges;
  }

  /// Measures a directed stretch again, once the cosines are without the shrinking.
  void check_for_decay(Stretch& stretch, Index first, Index end) const {
    if (!is_directed(stretch)) return;
    const Movement rest = measure(first, end).finding;
    stretch.decay_explains = rest == Movement::diffusive || rest == Movement::confined;
  }

  Stretch measure(Index first, Index end) const {
    const StepRange range(cosines_, first, end, momentum_);
    Stretch stretch{.first_step = static_cast<Index>(cosines_.time(first)),
                    .last_step = static_cast<Index>(cosines_.time(end)),
                    .memory_rows = range.memory_rows};
    if (range.duration < kFewestMemories) return stretch;
    LagSums lags = cosines_.lag_sums(range.first, range.count);
    lags.cosines[1] += rounding_pull(cosines_, range) / 2;
    Contrast found = contrast(range, 1);
    const double independent_distance =
        std::max(static_cast<double>(range.count) - rounding_pull(cosines_, range), 1.0);
    const bool scatters = found.walk_distance < kScatter * independent_distance;
    const Movement finding = finding_of(found.p_value, found.travel_ratio);
    const bool directed = finding == Movement::directed;
    if (const auto circling = contrast_if_circling(lags, found, directed)) {
      found = *circling;
    } else if (scatters && directed) {
      found = contrast_at_crest(lags, found);
    } else if (scatters) {
      found = contrast(range, 0);
      // Flips of all pairs scatter widely where the steps keep to a few directions.
      if (found.travel_ratio < 1) found.p_value = std::min(found.p_value, 2 * lags.tail_bound(1));
    } else if (const Index turn = turning_lag(lags, found);
               turn > 0 && finding != Movement::confined) {
      found = contrast(range, static_cast<double>(turn) / static_cast<double>(range.memory_rows));
    }
    stretch.p_value = std::max(found.p_value, 1.0 / kMostFlips);
    stretch.travel_ratio = found.travel_ratio;
    stretch.memory_rows = found.memory_rows;
    stretch.finding = finding_of(found.p_value, found.travel_ratio);
    return stretch;
  }

  /// Against a walk that has the run's correlation between steps less than `memories` apart.
  Contrast contrast(const StepRange& range, double memories) const {
    const PairSums sums = sum_pairs(cosines_, range, memories);
    // Stored rounding looks like confinement, and with steps below its spacing, at any lag.
    const double evidence =
        sums.far > 0 ? sums.far : std::min(0.0, sums.far + rounding_pull(cosines_, range));
    // Flips take neighbouring blocks for independent, and so scatter too little by this factor.
    const double widening =
        sums.near_within_blocks > 0 ? std::max(1.0, sums.near / sums.near_within_blocks) : 1;
    double p_value = flip_p_value(sums.far_by_blocks, evidence / widening);
    if (evidence > 0) {
      const double variance = cosine_variance(cosines_, range, memories);
      p_value = std::min(p_value, chebyshev_p_value(sums, range.count, variance));
    }
    return {.p_value = p_value,
            .travel_ratio = std::max(0.0, 1 + evidence / std::max(sums.near, 1.0)),
            .walk_distance = sums.near,
            .memory_rows = std::lround(memories * static_cast<double>(range.memory_rows))};
  }

  /// Twice the share of flips s of the blocks for which 2 sᵀ A s lies as far out as `sum`, on its
  /// side. Each side counts alone, since few loud directions skew the distribution.
  double flip_p_value(const LowerBand& by_blocks, double sum) const {
    constexpr Index kEffort = 2'000'000'000;
    if (sum == 0) return 1;
    const Index blocks = by_blocks.view().rows;
    const Index flips = flips_for(kEffort, blocks);
    const double tie = FormPrecision(blocks).tie;
    // The first pattern is the observed one.
    const auto as_far_out = std::ranges::count_if(
        by_blocks.quadratic_forms(rows_of(signs_.patterns(flips, blocks), 1, flips - 1), stop_),
        [&](double form) { return 2 * form / sum >= 1 - tie; });
    return std::min(1.0, static_cast<double>(1 + 2 * as_far_out) / static_cast<double>(flips));
  }

  StepCosines& cosines_;
  RandomSigns& signs_;
  StopToken& stop_;
  double momentum_;
};

}  // namespace

Movement finding_of(double p_value, double travel_ratio) {
  if (p_value > kLevel || std::abs(travel_ratio - 1) < kNoticeableRatio) return Movement::diffusive;
  return travel_ratio > 1 ? Movement::directed : Movement::confined;
}

LongRange long_range_test(StepCosines& cosines, RandomSigns& signs, StopToken& stop,
                          double momentum) {
  return LongRangeTest(cosines, signs, stop, momentum).run();
}

}  // namespace gramscope::detail
