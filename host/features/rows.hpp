// Data held whole on the device, as kernels need it.
#pragma once

#include <span>

#include "core/panels.hpp"
#include "gramscope/context.hpp"

namespace gramscope::detail {

/// x ← scale (x − means)
struct Normalization {
  Array means;
  double scale = 1;
};

/// The rows that `selection` lists in ascending order, or all if it is empty, as float32 or float64
/// and no coarser than `least`. Their memory is set aside in the job. Throws `invalid_input` for a
/// value that is not finite.
Array load_rows(Job& job, Panels& panels, ElementType least, std::span<const Index> selection = {});

/// To a mean row of zero and a mean squared norm of one.
Normalization normalization_of(Job& job, ConstMatrixView rows);
void normalize(Job& job, const Normalization& normalization, MatrixView rows);

/// The listed rows, in that order.
Array gather_rows(Backend& device, ConstMatrixView rows, std::span<const Index> selection);

/// Rows as a direction and a length, so that products are cosines and cannot overflow.
struct UnitRows {
  /// Keeps a view of `rows`, and sets its own memory aside in the job.
  UnitRows(Job& job, ConstMatrixView rows, ElementType products);

  /// The rows as the left and the right side of a product, which differ when they are split.
  ConstMatrixView left_operand(Index first, Index count) const;
  ConstMatrixView right_operand(Index first, Index count) const;
  static double bytes(Index rows, Index cols, ElementType products);

  ConstMatrixView data;
  Array unit;  ///< As `Backend::unit_rows` writes them.
  Array norms;
  double shortest = 1;  ///< Of the rows that are not zero, and at most 1.
  double longest = 0;
  double mean_square = 0;
  bool finite = true;
};

}  // namespace gramscope::detail
