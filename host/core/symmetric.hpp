// Operations on symmetric matrices that several algorithms share.
#pragma once

#include <span>
#include <vector>

#include "backend/array.hpp"

namespace gramscope::detail {

inline double trace_of(Backend& backend, ConstMatrixView square) {
  return backend.sum(diagonal_of(square));
}

/// Row 0 holds the sum of each row of `matrix`, and row 1 its sum of squares.
inline Matrix row_moments(Backend& backend, ConstMatrixView matrix) {
  const Array moments = Array::zeros(backend, 2, matrix.rows);
  backend.add_row_moments(matrix, moments);
  return download(backend, moments);
}

/// The diagonals of a stack of square matrices, as one column.
inline Array diagonals_of(Backend& backend, ConstMatrixView stack) {
  Array column(backend, stack.rows, 1);
  backend.copy_diagonals(stack, column);
  return column;
}

/// The entries of a matrix without padding, in rows of another length.
inline MatrixView reshaped(MatrixView matrix, Index cols) {
  return {matrix.data, matrix.rows * matrix.cols / cols, cols, cols, matrix.type, matrix.space};
}

/// toᵢⱼ ← alpha · vectorᵢ + beta · toᵢⱼ
inline void broadcast_along_rows(Backend& backend, double alpha, ConstMatrixView vector,
                                 double beta, MatrixView to) {
  const Array ones = upload(backend, std::vector<double>(to.cols, 1.0));
  backend.gemm(alpha, vector, Transpose::yes, ones, Transpose::no, beta, to);
}

/// A ← C A C, with C = I − 11ᵀ/n, for one matrix or each of a stack.
inline void centre(Backend& backend, MatrixView symmetric) {
  const auto n = static_cast<double>(symmetric.cols);
  // The shift of each row is half the mean of all entries, less its own mean.
  const Array moments = Array::zeros(backend, 2, symmetric.rows);
  backend.add_row_moments(symmetric, moments);
  const MatrixView shifts = reshaped(rows_of(moments, 0, 1), symmetric.cols);
  backend.axpby(-1 / n, shifts, 0, shifts);
  const Array totals = Array::zeros(backend, 2, shifts.rows);
  backend.add_row_moments(shifts, totals);
  broadcast_along_rows(backend, -0.5 / n, rows_of(totals, 0, 1), 1, shifts);
  backend.symmetrize(symmetric, nullptr, moments.values());
}

/// A ← L A Lᵀ for the filter L of a recurrence, which starts from rest again at each row of
/// `restarts`. `spare` has A's shape, and is overwritten. Without padding, A may be a stack.
inline void filter_both_sides(Backend& backend, Recurrence recurrence, Array& symmetric,
                              Array& spare, std::span<const Index> restarts = {}) {
  const auto filter = [&](MatrixView matrix) {
    Index first = 0;
    for (const Index end : restarts) {
      backend.scan(recurrence, rows_of(matrix, first, end - first));
      first = end;
    }
    backend.scan(recurrence, rows_of(matrix, first, matrix.rows - first));
  };
  if (const Index n = symmetric.cols; symmetric.rows == n) {
    filter(symmetric);
    backend.transpose(symmetric, spare);
    filter(spare);
  } else {
    // A scan runs along the first index, and each transposition moves the last one there:
    // [matrix][row][col] → [col][matrix][row] → [row][col][matrix] → [matrix][row][col].
    const Index all_rows = symmetric.rows;
    backend.transpose(symmetric, reshaped(spare, all_rows));
    filter(reshaped(spare, all_rows));
    backend.transpose(spare, reshaped(symmetric, all_rows));
    filter(reshaped(symmetric, all_rows));
    backend.transpose(reshaped(symmetric, all_rows / n), reshaped(spare, n * n));
  }
  std::swap(symmetric, spare);
}

}  // namespace gramscope::detail
