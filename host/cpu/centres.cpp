// Points and their nearest centres, with one point in each SIMD lane. A block of points stays in
// the cache for all sets of centres. ‖x − c‖² = ‖x‖² + 2 (‖c‖²/2 − x·c) halves the operations.
#include <limits>
#include <numeric>

#include "cpu/backend.hpp"
#include "cpu/parallel.hpp"
#include "math/weighted_draw.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/centres.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

using DoubleTag = hn::ScalableTag<double>;
using DoubleVector = hn::Vec<DoubleTag>;
constexpr Index kPointLanes = hn::MaxLanes(DoubleTag());
/// With the sums of four centres, these fill the registers.
constexpr Index kPointVectors = kPointLanes >= 8 ? 4 : 2;
constexpr Index kBlockPoints = kPointVectors * kPointLanes;

/// A few points, filled up with zeros, both by coordinate and point by point.
class PointBlock {
 public:
  explicit PointBlock(Index dims)
      : dims_(dims), columns_(dims, kBlockPoints), rows_(kBlockPoints, row_length(dims)) {}

  /// Coordinates and a count, in whole vectors.
  static Index row_length(Index dims) { return round_up(dims + 1, kPointLanes); }

  void load(ConstMatrixView points, bool with_rows) {
    count_ = points.cols;
    std::fill_n(squares_, kBlockPoints, 0);
    for (Index dim = 0; dim < dims_; ++dim) {
      double* column = &columns_(dim, 0);
      std::fill(std::copy_n(points.row<double>(dim), count_, column), column + kBlockPoints, 0);
      for (Index at = 0; at < kBlockPoints; ++at) squares_[at] += column[at] * column[at];
    }
    for (Index at = 0; with_rows && at < count_; ++at) {
      for (Index dim = 0; dim < dims_; ++dim) rows_(at, dim) = columns_(dim, at);
      rows_(at, dims_) = 1;
    }
  }

  /// Sets `labels` and `distances`.
  void find_nearest(ConstMatrixView centres, const double* half_squares) {
    const DoubleTag tag;
    std::fill_n(distances, kBlockPoints, std::numeric_limits<double>::infinity());
    Index first = 0;
    for (; first + 4 <= centres.rows; first += 4) try_centres<4>(centres, half_squares, first);
    for (; first + 2 <= centres.rows; first += 2) try_centres<2>(centres, half_squares, first);
    if (first < centres.rows) try_centres<1>(centres, half_squares, first);
    for (Index at = 0; at < kBlockPoints; at += kPointLanes) {
      const DoubleVector square =
          hn::MulAdd(hn::Set(tag, 2), hn::Load(tag, distances + at), hn::Load(tag, squares_ + at));
      hn::Store(hn::Max(square, hn::Zero(tag)), tag, distances + at);
    }
  }

  void add_to_centres(MatrixView sums) const {
    const DoubleTag tag;
    for (Index at = 0; at < count_; ++at) {
      double* sum = sums.row<double>(static_cast<Index>(labels[at]));
      const double* point = &rows_(at, 0);
      for (Index dim = 0; dim <= dims_; dim += kPointLanes)
        hn::StoreU(hn::LoadU(tag, sum + dim) + hn::LoadU(tag, point + dim), tag, sum + dim);
    }
  }

  HWY_ALIGN double labels[kBlockPoints] = {};
  HWY_ALIGN double distances[kBlockPoints] = {};

 private:
  /// Keeps the least ‖c‖²/2 − x·c so far in `distances`.
  template <Index Centres>
  void try_centres(ConstMatrixView centres, const double* half_squares, Index first) {
    const DoubleTag tag;
    DoubleVector scores[Centres][kPointVectors];
    for (Index centre = 0; centre < Centres; ++centre) {
      for (DoubleVector& score : scores[centre]) score = hn::Set(tag, half_squares[first + centre]);
    }
    for (Index dim = 0; dim < dims_; ++dim) {
      const double* column = &columns_(dim, 0);
      for (Index centre = 0; centre < Centres; ++centre) {
        const DoubleVector c = hn::Set(tag, centres.row<double>(first + centre)[dim]);
        for (Index at = 0; at < kPointVectors; ++at) {
          scores[centre][at] =
              hn::NegMulAdd(c, hn::LoadU(tag, column + at * kPointLanes), scores[centre][at]);
        }
      }
    }
    for (Index at = 0; at < kPointVectors; ++at) {
      DoubleVector least = hn::Load(tag, distances + at * kPointLanes);
      DoubleVector label = hn::Load(tag, labels + at * kPointLanes);
      for (Index centre = 0; centre < Centres; ++centre) {
        const DoubleVector number = hn::Set(tag, static_cast<double>(first + centre));
        label = hn::IfThenElse(scores[centre][at] < least, number, label);
        least = hn::Min(scores[centre][at], least);
      }
      hn::Store(least, tag, distances + at * kPointLanes);
      hn::Store(label, tag, labels + at * kPointLanes);
    }
  }

  Index dims_;
  Index count_ = 0;
  Matrix columns_;
  Matrix rows_;
  HWY_ALIGN double squares_[kBlockPoints] = {};
};

/// Assigns the points from `begin` to `end`. Their own costs and sums go to `costs` and `sums`.
void assign_range(ConstMatrixView points, Index begin, Index end, ConstMatrixView centres,
                  const double* half_squares, const Assignment& out, double* costs,
                  MatrixView sums) {
  const Index sets = out.costs.cols;
  const Index each = centres.rows / sets;
  const bool with_sums = sums.rows > 0;
  PointBlock block(points.rows);
  Matrix padded_sums(sums.rows, PointBlock::row_length(points.rows));
  Matrix lane_costs(sets, kBlockPoints);
  for (Index first = begin; first < end; first += kBlockPoints) {
    const Index count = std::min(kBlockPoints, end - first);
    block.load(cols_of(points, first, count), with_sums);
    for (Index set = 0; set < sets; ++set) {
      block.find_nearest(rows_of(centres, set * each, each), half_squares + set * each);
      if (out.ceilings.rows > 0) {
        const double* ceilings = out.ceilings.row<double>(set * out.ceilings.rows / sets) + first;
        for (Index at = 0; at < count; ++at)
          block.distances[at] = std::min(block.distances[at], ceilings[at]);
      }
      double* cost = &lane_costs(set, 0);
      for (Index at = 0; at < count; ++at) cost[at] += block.distances[at];
      if (out.distances.rows > 0)
        std::copy_n(block.distances, count, out.distances.row<double>(set) + first);
      if (out.labels.rows > 0)
        std::copy_n(block.labels, count, out.labels.row<double>(set) + first);
      if (with_sums) block.add_to_centres(rows_of(padded_sums.view(), set * each, each));
    }
  }
  for (Index set = 0; set < sets; ++set)
    costs[set] = std::accumulate(&lane_costs(set, 0), &lane_costs(set, 0) + kBlockPoints, 0.0);
  for (Index row = 0; row < sums.rows; ++row)
    std::copy_n(&padded_sums(row, 0), sums.cols, sums.row<double>(row));
}

}  // namespace
}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(assign_range);

void CpuBackend::nearest_centres(ConstMatrixView points, ConstMatrixView centres,
                                 const Assignment& out) {
  constexpr Index kShortestRange = 256;
  std::vector<double> half_squares(centres.rows);
  for (Index row = 0; row < centres.rows; ++row) {
    const auto* centre = centres.row<double>(row);
    half_squares[row] = std::inner_product(centre, centre + centres.cols, centre, 0.0) / 2;
  }
  const Index length = round_up(ceil_div(points.cols, omp_get_max_threads()), kShortestRange);
  const Index ranges = ceil_div(points.cols, length);
  const Array costs(*this, ranges, out.costs.cols);
  const Array sums(*this, ranges * out.sums.rows, out.sums.cols);
  const auto sums_of = [&](Index range) {
    return rows_of(sums, range * out.sums.rows, out.sums.rows);
  };
  for_each_strip(centres.rows, points.cols, length, [&](Index first, Index count) {
    HWY_DYNAMIC_DISPATCH(assign_range)
    (points, first, first + count, centres, half_squares.data(), out,
     costs.row<double>(first / length), sums_of(first / length));
  });
  for (Index range = 0; range < ranges; ++range) {
    const double keep = range > 0 ? 1 : 0;
    axpby(1, rows_of(costs, range, 1), keep, out.costs);
    axpby(1, sums_of(range), keep, out.sums);
  }
}

void CpuBackend::draw_points(ConstMatrixView points, ConstMatrixView weights,
                             ConstMatrixView fractions, MatrixView out) {
  for_each_band(weights.rows, weights.cols, 1, [&](Index row, Index /*height*/) {
    const WeightRuns runs{weights.row<double>(row), weights.cols};
    double sums[WeightRuns::kRuns];
    for (int run = 0; run < WeightRuns::kRuns; ++run) sums[run] = runs.sum(run);
    for (Index draw = 0; draw < fractions.cols; ++draw) {
      const Index point = runs.draw(sums, fractions.row<double>(row)[draw]);
      for (Index dim = 0; dim < points.rows; ++dim)
        out.row<double>(row * fractions.cols + draw)[dim] = points.row<double>(dim)[point];
    }
  });
}

}  // namespace gramscope::detail
#endif
