// Entrywise products of float32 rows with float64 ones. They only move memory.
#include "cpu/backend.hpp"
#include "cpu/parallel.hpp"

namespace gramscope::detail {

void CpuBackend::khatri_rao(ConstMatrixView a, ConstMatrixView b, MatrixView out) {
  with_wide_type(out.type, [&]<class T>(T) {
    const Index cols = out.cols;
    for_each_band(out.rows, cols, b.rows, [&](Index top, Index height) {
      const float* left = a.row<float>(top / b.rows);
      for (Index row = 0; row < height; ++row) {
        const double* right = b.row<double>(row);
        T* products = out.row<T>(top + row);
#pragma omp simd
        for (Index col = 0; col < cols; ++col)
          products[col] = static_cast<T>(left[col] * right[col]);
      }
    });
  });
}

void CpuBackend::add_row_dots(ConstMatrixView a, ConstMatrixView b, double* sums) {
  constexpr Index kRowsInATask = 64;
  // Separate partial sums hide the latency of additions.
  constexpr Index kWays = 8;
  for_each_band(a.rows, a.cols, kRowsInATask, [&](Index top, Index height) {
    for (Index row = top; row < top + height; ++row) {
      const float* left = a.row<float>(row);
      const double* right = b.row<double>(row);
      double parts[kWays] = {};
      Index col = 0;
      for (; col + kWays <= a.cols; col += kWays) {
#pragma GCC unroll 8
        for (Index way = 0; way < kWays; ++way) parts[way] += left[col + way] * right[col + way];
      }
      double total = 0;
      for (; col < a.cols; ++col) total += left[col] * right[col];
#pragma GCC unroll 8
      for (const double part : parts) total += part;
      sums[row] += total;
    }
  });
}

}  // namespace gramscope::detail
