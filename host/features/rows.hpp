// Data held whole on the device, as kernels need it.
#pragma once

#include <span>

#include "core/job.hpp"
#include "core/panels.hpp"

namespace gramscope::detail {

/// x ← scale (x − means)
struct Normalization {
  Array means;
  double scale = 1;
};

/// Throws `invalid_input` for a matrix without rows or columns.
void check_has_data(const DataShape& data);

/// The rows that `selection` lists in ascending order, or all if it is empty, as float32 or float64
/// and no coarser than `least`. Their memory is reserved in the job. Throws `invalid_input` for a
/// value that is not finite.
Array load_rows(Job& job, Panels& panels, ElementType least, std::span<const Index> selection = {});

/// What `load_rows` reserves.
double held_bytes(const DataShape& data, ElementType least, Index rows);
/// The time for that, and for making unit rows of them.
double load_seconds(const Hardware& hardware, const DataShape& data);

/// To a mean row of zero and a mean squared norm of one.
Normalization normalization_of(Backend& device, ConstMatrixView rows);
void normalize(Job& job, const Normalization& normalization, MatrixView rows);

/// How many rows of this shape to rewrite at a time, through a buffer with so many bytes for each.
Index buffer_height(const Job& job, ConstMatrixView rows, double row_bytes);

/// The listed rows, in that order.
Array gather_rows(Backend& device, ConstMatrixView rows, std::span<const Index> selection);

/// Rows as a direction and a length, so that products are cosines and cannot overflow.
struct UnitRows {
  /// Keeps a view of `rows`, and reserves its own memory.
  UnitRows(Backend& device, MemoryBudget& budget, ConstMatrixView rows, ElementType products);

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
