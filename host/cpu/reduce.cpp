// Sums along rows.
#include <cmath>

#include "cpu/backend.hpp"
#include "cpu/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {

#include "cpu/widened-inl.hpp"

using Tag = hn::ScalableTag<double>;
using Doubles = hn::Vec<Tag>;
constexpr Index kLanes = hn::MaxLanes(Tag());
/// Separate partial sums hide the latency of additions.
constexpr Index kWays = 4;

struct PartialSums {
  Doubles ways[kWays];

  HWY_INLINE PartialSums() {
    for (Doubles& way : ways) way = hn::Zero(Tag());
  }
  HWY_INLINE double total() const {
    return hn::GetLane(hn::SumOfLanes(Tag(), (ways[0] + ways[1]) + (ways[2] + ways[3])));
  }
};

template <class T>
void add_moments_as(ConstMatrixView rows, MatrixView moments) {
  for (Index row = 0; row < rows.rows; ++row) {
    const T* entries = rows.row<T>(row);
    PartialSums sums, squares;
    Index col = 0;
    for (; col + kWays * kLanes <= rows.cols; col += kWays * kLanes) {
      for (Index way = 0; way < kWays; ++way) {
        const Doubles values = load_widened(Tag(), entries + col + way * kLanes);
        sums.ways[way] = sums.ways[way] + values;
        squares.ways[way] = hn::MulAdd(values, values, squares.ways[way]);
      }
    }
    double sum = sums.total();
    double square = squares.total();
    for (; col < rows.cols; ++col) {
      const auto value = static_cast<double>(entries[col]);
      sum += value;
      square += value * value;
    }
    moments.row<double>(0)[row] += sum;
    moments.row<double>(1)[row] += square;
  }
}

void add_moments(ConstMatrixView rows, MatrixView moments) {
  with_type(rows.type, [&]<class T>(T) { add_moments_as<T>(rows, moments); });
}

template <class T>
void add_step_run(const T* now, const T* before, const double* rounding, Index count,
                  double& motion, double& noise, double& norm) {
  const Doubles exponent = hn::Set(Tag(), HUGE_VAL);
  PartialSums motions, noises, norms;
  Index col = 0;
  for (; col + kWays * kLanes <= count; col += kWays * kLanes) {
    for (Index way = 0, at = col; way < kWays; ++way, at += kLanes) {
      const Doubles values = load_widened(Tag(), now + at);
      const Doubles steps = values - load_widened(Tag(), before + at);
      const Doubles binades = hn::And(values, exponent);
      motions.ways[way] = hn::MulAdd(steps, steps, motions.ways[way]);
      norms.ways[way] = hn::MulAdd(values, values, norms.ways[way]);
      noises.ways[way] =
          hn::MulAdd(hn::LoadU(Tag(), rounding + at), binades * binades, noises.ways[way]);
    }
  }
  motion += motions.total();
  noise += noises.total();
  norm += norms.total();
  for (; col < count; ++col) {
    const double step = static_cast<double>(now[col]) - before[col];
    motion += step * step;
    norm += static_cast<double>(now[col]) * now[col];
    noise += rounding[col] * squared_binade(now[col]);
  }
}

void add_steps(ConstMatrixView panel, const double* rounding, Index first, Index count,
               MatrixView moments) {
  // Short enough for the weights and the previous row to stay in L1.
  constexpr Index kRun = 1024;
  with_wide_type(panel.type, [&]<class T>(T) {
    for (Index col = 0; col < panel.cols; col += kRun) {
      for (Index row = first; row < first + count; ++row) {
        add_step_run(panel.row<T>(row) + col, panel.row<T>(std::max<Index>(row - 1, 0)) + col,
                     rounding + col, std::min(kRun, panel.cols - col),
                     moments.row<double>(kSquaredStep)[row],
                     moments.row<double>(kStoredRounding)[row],
                     moments.row<double>(kSquaredNorm)[row]);
      }
    }
  });
}

}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(add_moments);
HWY_EXPORT(add_steps);

void add_moments_of_rows(ConstMatrixView rows, MatrixView moments) {
  HWY_DYNAMIC_DISPATCH(add_moments)(rows, moments);
}

void CpuBackend::add_row_moments(ConstMatrixView matrix, MatrixView moments) {
  for_each_band(matrix.rows, matrix.cols, 8, [&](Index row, Index height) {
    add_moments_of_rows(rows_of(matrix, row, height), cols_of(moments, row, height));
  });
}

void CpuBackend::add_step_moments(ConstMatrixView panel, const double* rounding,
                                  MatrixView moments) {
  for_each_band(panel.rows, panel.cols, 5, [&](Index row, Index height) {
    HWY_DYNAMIC_DISPATCH(add_steps)(panel, rounding, row, height, moments);
  });
}

double CpuBackend::sum(ConstMatrixView matrix) {
  Matrix moments(2, matrix.rows);
  add_row_moments(matrix, moments.view());
  double total = 0;
  for (Index row = 0; row < matrix.rows; ++row) total += moments(0, row);
  return total;
}

}  // namespace gramscope::detail
#endif
