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

/// A ← C A C, with C = I − 11ᵀ/n.
inline void centre(Backend& backend, MatrixView symmetric) {
  const auto n = static_cast<double>(symmetric.rows);
  // The shift of each row is half the mean of all entries, less its own mean.
  const Array moments = Array::zeros(backend, 2, symmetric.rows);
  const MatrixView shift = rows_of(moments, 0, 1);
  backend.add_row_moments(symmetric, moments);
  backend.axpby(-1 / n, shift, 0, shift);
  const Array total = Array::zeros(backend, 2, 1);
  backend.add_row_moments(shift, total);
  // As columns, since a stride of 0 then repeats the total.
  backend.axpby(-0.5 / n, {total.data, shift.cols, 1, 0, total.type, total.space}, 1,
                view_of(moments.values(), shift.cols, 1, 1, moments.space));
  backend.symmetrize(symmetric, nullptr, moments.values());
}

/// A ← L A Lᵀ for the filter L of a recurrence, which starts from rest again at each row of
/// `restarts`. `spare` has A's shape, and is overwritten.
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
  filter(symmetric);
  backend.transpose(symmetric, spare);
  filter(spare);
  std::swap(symmetric, spare);
}

}  // namespace gramscope::detail
