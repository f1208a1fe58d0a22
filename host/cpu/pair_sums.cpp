// Passes over a matrix of pairs. Traffic: one read of the matrix.
#include <vector>

#include "cpu/backend.hpp"
#include "cpu/parallel.hpp"

namespace gramscope::detail {
namespace {

constexpr Index kPairRowsInATask = 16;

/// For blocks of one entry.
template <class T>
void copy_range(const double* entries, Index first, Index last, T* out, Index cols) {
  std::fill_n(out, cols, T{0});
#pragma omp simd
  for (Index col = first; col < last; ++col) out[col] = static_cast<T>(entries[col]);
}

}  // namespace

void CpuBackend::difference_products(ConstMatrixView gram, ConstMatrixView differences,
                                     double bound, MatrixView out) {
  std::vector<RowDifference> all;
  all.reserve(out.cols);
  for (Index col = 0; col < out.cols; ++col)
    all.emplace_back(differences.row<double>(0), differences.stride, col);
  for_each_band(out.rows, out.cols, kPairRowsInATask, [&](Index top, Index height) {
    const double* entries = gram.row<double>(0);
    const double limit = bound;
    for (Index row = top; row < top + height; ++row) {
      const RowDifference own = all[row];
      double* products = out.row<double>(row);
      for (const RowDifference& other : all)
        *products++ = own.dot(other, entries, gram.stride, limit);
    }
  });
}

void CpuBackend::block_sums(ConstMatrixView matrix, const BlockRanges& blocks, MatrixView out) {
  const bool single_entries = blocks.row_edges == nullptr && blocks.col_edges == nullptr;
  with_wide_type(out.type, [&]<class T>(T) {
    for_each_band(out.rows, matrix.cols, kPairRowsInATask, [&](Index top, Index height) {
      for (Index down = top; down < top + height; ++down) {
        T* sums = out.row<T>(down);
        if (single_entries) {
          copy_range(matrix.row<double>(down), blocks.first_of(down), blocks.last_of(down), sums,
                     out.cols);
          continue;
        }
        for (Index across = 0; across < out.cols; ++across)
          sums[across] =
              static_cast<T>(blocks.sum(matrix.row<double>(0), matrix.stride, down, across));
      }
    });
  });
}

void CpuBackend::diagonal_moments(ConstMatrixView square, MatrixView moments) {
  zero(moments);
  for_each_strip(square.rows, square.cols, kStrip, [&](Index first, Index width) {
    double* sums = moments.row<double>(0) + first;
    double* squares = moments.row<double>(1) + first;
    for (Index row = 0; row + first < square.cols; ++row) {
      const double* entries = square.row<double>(row) + row + first;
      const Index count = std::min(width, square.cols - row - first);
#pragma omp simd
      for (Index at = 0; at < count; ++at) {
        sums[at] += entries[at];
        squares[at] += entries[at] * entries[at];
      }
    }
  });
}

void CpuBackend::find_duplicates(ConstMatrixView gram, const double* limits, double* originals) {
  const std::vector<double> norms = download_values(*this, diagonal_of(gram));
  for_each_band(gram.rows, gram.cols, kPairRowsInATask, [&](Index top, Index height) {
    for (Index i = top; i < top + height; ++i) {
      const double* products = gram.row<double>(i);
      Index j = 0;
      while (j < i && !lie_within(norms[i], norms[j], products[j], limits[i], limits[j])) ++j;
      originals[i] = static_cast<double>(j);
    }
  });
}

}  // namespace gramscope::detail
