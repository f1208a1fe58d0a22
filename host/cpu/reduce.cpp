// Sums along rows.
#include <numeric>

#include "cpu/backend.hpp"
#include "cpu/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {

template <class T>
void add_moments_as(ConstMatrixView rows, MatrixView moments) {
  // Separate partial sums fill several vectors, and keep the order of additions fixed.
  constexpr Index kWays = 16;
  for (Index row = 0; row < rows.rows; ++row) {
    const T* entries = rows.row<T>(row);
    double sums[kWays] = {};
    double squares[kWays] = {};
    Index col = 0;
    for (; col + kWays <= rows.cols; col += kWays) {
#pragma omp simd
      for (Index way = 0; way < kWays; ++way) {
        const auto value = static_cast<double>(entries[col + way]);
        sums[way] += value;
        squares[way] += value * value;
      }
    }
    for (Index way = 0; way < kWays; ++way) {
      const double rest = col + way < rows.cols ? static_cast<double>(entries[col + way]) : 0.0;
      moments.row<double>(0)[row] += sums[way] + rest;
      moments.row<double>(1)[row] += squares[way] + rest * rest;
    }
  }
}

void add_moments(ConstMatrixView rows, MatrixView moments) {
  with_type(rows.type, [&]<class T>(T) { add_moments_as<T>(rows, moments); });
}

template <class T>
void add_step_run(const T* now, const T* before, const double* rounding, Index count,
                  double& motion, double& noise) {
  constexpr Index kWays = 16;
  double motions[kWays] = {};
  double noises[kWays] = {};
  const auto add = [&](Index at, Index way) {
    const double step = static_cast<double>(now[at]) - before[at];
    motions[way] += step * step;
    noises[way] += rounding[at] * squared_binade(now[at]);
  };
  Index col = 0;
  for (; col + kWays <= count; col += kWays) {
    for (Index way = 0; way < kWays; ++way) add(col + way, way);
  }
  for (; col < count; ++col) add(col, 0);
  motion += std::reduce(motions, motions + kWays);
  noise += std::reduce(noises, noises + kWays);
}

void add_steps(ConstMatrixView panel, const double* rounding, Index first, Index count,
               MatrixView moments) {
  // Short enough for the weights and the previous row to stay in L1.
  constexpr Index kRun = 1024;
  with_wide_type(panel.type, [&]<class T>(T) {
    for (Index col = 0; col < panel.cols; col += kRun) {
      for (Index row = first; row < first + count; ++row) {
        add_step_run(panel.row<T>(row) + col, panel.row<T>(std::max<Index>(row - 1, 0)) + col,
                     rounding + col, std::min(kRun, panel.cols - col), moments.row<double>(0)[row],
                     moments.row<double>(1)[row]);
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

void CpuBackend::add_row_moments(ConstMatrixView matrix, MatrixView moments) {
  for_each_band(matrix.rows, matrix.cols, 8, [&](Index row, Index height) {
    HWY_DYNAMIC_DISPATCH(add_moments)
    (rows_of(matrix, row, height), cols_of(moments, row, height));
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
