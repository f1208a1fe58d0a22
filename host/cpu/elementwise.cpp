// Primitives that only move memory, so the compiler's baseline vectors are enough.
#include <cstring>

#include "cpu/backend.hpp"
#include "cpu/parallel.hpp"

namespace gramscope::detail {
namespace {

/// Two tiles of this edge fit in L1.
constexpr Index kTransposeTile = 32;

template <class From, class To>
void axpby_as(double alpha, ConstMatrixView from, double beta, MatrixView to) {
  for_each_run(to.rows, to.cols, [&](Index first_row, Index first_col, Index height, Index width) {
    for (Index row = first_row; row < first_row + height; ++row) {
      const From* in = from.row<From>(row) + first_col;
      To* out = to.row<To>(row) + first_col;
      for (Index col = 0; col < width; ++col) {
        const double kept = beta == 0 ? 0.0 : beta * static_cast<double>(out[col]);
        out[col] = To(alpha * static_cast<double>(in[col]) + kept);
      }
    }
  });
}

void symmetrize_one(MatrixView square, const double* scale, const double* shift) {
  for_each_band(square.rows, square.cols, kTransposeTile, [&](Index from_end, Index height) {
    // The longest bands come first.
    const Index top = square.rows - from_end - height;
    for (Index first = 0; first < top + height; first += kTransposeTile) {
      double transposed[kTransposeTile][kTransposeTile];
      for (Index row = top; row < top + height; ++row) {
        double* entries = square.row<double>(row);
        const Index end = std::min(first + kTransposeTile, row + 1);
        for (Index col = first; col < end && scale != nullptr; ++col)
          entries[col] *= scale[row] * scale[col];
        for (Index col = first; col < end && shift != nullptr; ++col)
          entries[col] += shift[row] + shift[col];
        for (Index col = first; col < end; ++col) transposed[col - first][row - top] = entries[col];
      }
      for (Index col = first; col < std::min(first + kTransposeTile, top + height); ++col) {
        for (Index row = std::max(top, col + 1); row < top + height; ++row) {
          square.row<double>(col)[row] = transposed[col - first][row - top];
        }
      }
    }
  });
}

}  // namespace

void CpuBackend::zero(MatrixView matrix) {
  for_each_run(
      matrix.rows, matrix.cols, [&](Index first_row, Index col, Index height, Index width) {
        for (Index row = first_row; row < first_row + height; ++row) {
          std::memset(matrix.block(row, col, 1, width).data, 0, width * size_of(matrix.type));
        }
      });
}

void CpuBackend::axpby(double alpha, ConstMatrixView from, double beta, MatrixView to) {
  with_any_type(from.type, [&]<class From>(From) {
    with_any_type(to.type, [&]<class To>(To) { axpby_as<From, To>(alpha, from, beta, to); });
  });
}

void CpuBackend::hadamard(ConstMatrixView from, MatrixView to) {
  for_each_run(to.rows, to.cols, [&](Index first_row, Index first_col, Index height, Index width) {
    for (Index row = first_row; row < first_row + height; ++row) {
      for (Index col = first_col; col < first_col + width; ++col)
        to.row<double>(row)[col] *= from.row<double>(row)[col];
    }
  });
}

void CpuBackend::symmetrize(MatrixView square, const double* scale, const double* shift) {
  for (Index top = 0; top < square.rows; top += square.cols) {
    symmetrize_one(rows_of(square, top, square.cols), scale != nullptr ? scale + top : nullptr,
                   shift != nullptr ? shift + top : nullptr);
  }
}

void CpuBackend::copy_diagonals(ConstMatrixView from, MatrixView to) {
  for (Index row = 0; row < to.rows; ++row)
    to.row<double>(row)[row % to.cols] = from.row<double>(row)[row % from.cols];
}

}  // namespace gramscope::detail
