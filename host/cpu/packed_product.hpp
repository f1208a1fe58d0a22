// Shares a product of packed operands among the threads, in a way that fixes the order of
// additions.
#pragma once

#include <functional>

#include "cpu/backend.hpp"
#include "cpu/packed.hpp"

namespace gramscope::detail {

/// Packs a block of an operand, given by its corner and size, at the start of a run.
using Packer = std::function<void(Index row, Index col, Index height, Index width, PackedRun)>;

/// out (+)= a bᵀ
struct PackedProduct {
  Runs runs;
  Packer a;
  Packer b;  ///< Empty where b is a, and only the lower triangle is wanted.
  MatrixView out;
  bool accumulate = true;

  void compute(CpuBackend& backend) const;
  /// Within each slice of this many columns, only one thread at a time packs a given row.
  Index slice_cols() const;

 private:
  Index a_rows() const { return round_up(out.rows, kSliverRows); }
  Index packed_rows() const { return a_rows() + (b ? round_up(out.cols, kSliverRows) : 0); }
  /// Room for one run of both operands.
  Index run_space() const { return packed_rows() * runs.words_of(0); }
  PackedRun placed(Index run, float* space) const { return {space, runs.words_of(run)}; }

  /// Whole slivers, for whole tiles, and a line more, to spread a column over the cache's sets.
  Index slice_stride() const { return a_rows() + 8; }
  bool suits_slices() const;
  void pack(Index run, Index row, float* space) const;
  void multiply(Index run, float* space, Index row, Index col, bool add, MatrixView block) const;
  void compute_by_blocks(CpuBackend& backend) const;
  void compute_by_slices(CpuBackend& backend) const;
};

}  // namespace gramscope::detail
