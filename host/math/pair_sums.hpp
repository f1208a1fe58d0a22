// Entries that are made from a matrix of pairs, such as a Gram matrix. The seam has no integers, so
// numbers of rows and columns come as doubles.
#pragma once

#include <cstdint>

#include "math/portable.hpp"

namespace gramscope::detail {

/// The rows of a table with a column for each `RowDifference`.
enum DifferenceField : std::uint8_t {
  kDifferenceTo,
  kDifferenceFrom,
  kDifferenceScale,
  kDifferenceShrinkage,
  kDifferenceOffset,
  kDifferenceFields,
};

/// u = scale · (x[to] − (1 − shrinkage) x[from]), where ⟨x[a], x[b]⟩ = gram(a, b) + h[a] + h[b].
/// Only with shrinkage does h matter, through offset = h[to] − (1 − shrinkage) h[from].
struct RowDifference {
  GRAMSCOPE_PORTABLE RowDifference(const double* table, std::int64_t stride, std::int64_t col)
      : to(static_cast<std::int64_t>(table[kDifferenceTo * stride + col])),
        from(static_cast<std::int64_t>(table[kDifferenceFrom * stride + col])),
        scale(table[kDifferenceScale * stride + col]),
        shrinkage(table[kDifferenceShrinkage * stride + col]),
        offset(table[kDifferenceOffset * stride + col]) {}

  /// ⟨u, v⟩, cut off at ±bound. Entries that nearly cancel are subtracted first.
  GRAMSCOPE_PORTABLE double dot(const RowDifference& v, const double* gram, std::int64_t stride,
                                double bound) const {
    const double* end = gram + to * stride;
    const double* start = gram + from * stride;
    const double kept = 1 - v.shrinkage;
    const double centred =
        (end[v.to] - kept * end[v.from]) - (1 - shrinkage) * (start[v.to] - kept * start[v.from]);
    const double value =
        (centred + (shrinkage * v.offset + offset * v.shrinkage)) * scale * v.scale;
    return value > bound ? bound : value < -bound ? -bound : value;
  }

  std::int64_t to, from;
  double scale, shrinkage, offset;
};

/// Cuts a matrix into blocks, and limits each row to a range of columns.
struct BlockRanges {
  /// Where each block starts, and where the last one ends. Null for blocks of one row, or column.
  const double* row_edges;
  const double* col_edges;
  /// Row i counts from column first[i] up to, but without, column last[i]. A null `first` is 0.
  const double* first;
  const double* last;

  GRAMSCOPE_PORTABLE std::int64_t first_of(std::int64_t row) const {
    return first == nullptr ? 0 : static_cast<std::int64_t>(first[row]);
  }
  GRAMSCOPE_PORTABLE std::int64_t last_of(std::int64_t row) const {
    return static_cast<std::int64_t>(last[row]);
  }

  /// The sum of one block, or the share of one of `lanes` threads that take its columns in turn.
  GRAMSCOPE_PORTABLE double sum(const double* matrix, std::int64_t stride, std::int64_t down,
                                std::int64_t across, int lane = 0, int lanes = 1) const {
    const std::int64_t left = edge(col_edges, across), right = edge(col_edges, across + 1);
    const std::int64_t bottom = edge(row_edges, down + 1);
    double total = 0;
    for (std::int64_t row = edge(row_edges, down); row < bottom; ++row) {
      const std::int64_t begin = first_of(row) > left ? first_of(row) : left;
      const std::int64_t end = last_of(row) < right ? last_of(row) : right;
      for (std::int64_t col = begin + lane; col < end; col += lanes)
        total += matrix[row * stride + col];
    }
    return total;
  }

  GRAMSCOPE_PORTABLE static std::int64_t edge(const double* edges, std::int64_t block) {
    return edges == nullptr ? block : static_cast<std::int64_t>(edges[block]);
  }
};

/// Whether |‖xᵢ − xⱼ‖²| is below both limits, from ‖xᵢ‖², ‖xⱼ‖² and ⟨xᵢ, xⱼ⟩.
GRAMSCOPE_PORTABLE bool lie_within(double ii, double jj, double ij, double limit_i,
                                   double limit_j) {
  const double squared = (ii - ij) + (jj - ij);
  const double size = squared < 0 ? -squared : squared;
  return size < limit_i && size < limit_j;
}

}  // namespace gramscope::detail
