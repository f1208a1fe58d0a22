// Kernels whose cosines are never stored: each block is mapped while it is still in the cache.
#include <omp.h>

#include "cpu/backend.hpp"
#include "cpu/packed.hpp"

namespace gramscope::detail {
namespace {

/// A thread multiplies this many rows by its block of columns before it maps them.
constexpr Index kRowsAtOnce = 2 * kBlockCols;
/// Beyond this, too few packed rows would fit in the cache.
constexpr Index kMostWords = 4096;

/// Rows of an operand, packed for every run.
struct PackedRows {
  Runs runs;
  Index rows;
  float* data;

  static Index words_for(const Runs& runs, Index rows) {
    return rows * runs.count * runs.words_of(0);
  }
  PackedRun at(Index run, Index row) const {
    return PackedRun{data + run * rows * runs.words_of(0), runs.words_of(run)}.from_row(row);
  }
  void pack(ConstMatrixView from, Index row) const {
    for (Index run = 0; run < runs.count; ++run)
      pack_rows(cols_of(from, run * runs.length, runs.width_of(run)), 0, at(run, row));
  }
};

/// Maps the block of cosines whose corner is (row, col) into every target, with its mirror image.
void map_block(Backend& backend, KernelTile tile, Index row, Index col, ConstMatrixView cosines,
               std::span<const KernelTarget> targets) {
  const bool mirrored = tile.symmetric && row != col;
  tile.left = rows_of(tile.left, row, cosines.rows);
  tile.right = rows_of(tile.right, col, cosines.cols);
  tile.left_norms += row;
  tile.right_norms += col;
  tile.first_left += row;
  tile.first_right += col;
  tile.cosines = cosines;
  tile.symmetric = tile.symmetric && row == col;
  for (const auto& [formula, wide, out] : targets) {
    tile.wide = wide;
    if (mirrored) tile.mirror = out.block(col, row, cosines.cols, cosines.rows);
    backend.kernel_map(*formula, tile, out.block(row, col, cosines.rows, cosines.cols));
  }
}

}  // namespace

bool CpuBackend::fused_kernels(ConstMatrixView a, ConstMatrixView b, const KernelTile& whole,
                               std::span<const KernelTarget> targets,
                               const ProgressCallback& progress) {
  const bool lower = whole.symmetric;
  if (a.type == ElementType::float64 || words_in(a.cols, a.type) > kMostWords ||
      std::min(a.rows, b.rows) <= 4 * kBlockCols) {
    return false;
  }
  const Runs runs(a.cols, a.type);
  const Index threads = omp_get_max_threads();
  // All threads share a band of a, and each packs the block of b that it works on.
  const Index fitting =
      std::min<Index>(traits().ideal_panel_bytes / 4 / PackedRows::words_for(runs, 1), 4096);
  const Index band = round_up(ceil_div(a.rows, ceil_div(a.rows, fitting)), kBlockCols);
  const Index own_words = PackedRows::words_for(runs, kBlockCols) + 2 * kRowsAtOnce * kBlockCols;
  float* const space = packing_space(PackedRows::words_for(runs, band) + threads * own_words);
  const PackedRows left{runs, band, space + threads * own_words};

  for (Index top = 0; top < a.rows; top += band) {
    const double share = static_cast<double>(top) / static_cast<double>(a.rows);
    progress(lower ? share * share : share);
    const Index bottom = std::min(a.rows, top + band);
    const Index across = ceil_div(lower ? bottom : b.rows, kBlockCols);
    const Index part = round_up(ceil_div(bottom - top, ceil_div(4 * threads, across)), kBlockCols);
    const Index down = ceil_div(bottom - top, part);
#pragma omp parallel
    {
#pragma omp for schedule(dynamic)
      for (Index row = top; row < bottom; row += kSliverRows)
        left.pack(rows_of(a, row, std::min(kSliverRows, bottom - row)), row - top);

      float* const own = space + omp_get_thread_num() * own_words;
      const PackedRows right{runs, kBlockCols, own + 2 * kRowsAtOnce * kBlockCols};
#pragma omp for schedule(dynamic)
      for (Index item = 0; item < across * down; ++item) {
        const Index col = item / down * kBlockCols;
        const Index width = std::min(kBlockCols, b.rows - col);
        const Index begin = top + item % down * part;
        const Index end = std::min(bottom, begin + part);
        right.pack(rows_of(b, col, width), 0);
        for (Index row = lower ? std::max(begin, col) : begin; row < end; row += kRowsAtOnce) {
          const MatrixView sums{own, std::min(kRowsAtOnce, end - row), width, kBlockCols};
          for (Index run = 0; run < runs.count; ++run) {
            multiply_packed(a.type, left.at(run, row - top), right.at(run, 0),
                            lower ? row - col : width, run > 0, sums);
          }
          for (Index at = 0; at < sums.rows; at += kBlockCols)
            map_block(*this, whole, row + at, col,
                      rows_of(sums, at, std::min(kBlockCols, sums.rows - at)), targets);
        }
      }
    }
  }
  return true;
}

}  // namespace gramscope::detail
