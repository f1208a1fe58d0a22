#include "cpu/packed_product.hpp"

#include <omp.h>

#include "cpu/parallel.hpp"

namespace gramscope::detail {

/// One sliver of a, or of b, which follows it.
void PackedProduct::pack(Index run, Index row, float* space) const {
  const bool first = row < a_rows();
  const Index own = first ? row : row - a_rows();
  (first ? a : b)(own, run * runs.length,
                  std::min(kSliverRows, (first ? out.rows : out.cols) - own), runs.width_of(run),
                  placed(run, space).from_row(row));
}

void PackedProduct::multiply(Index run, float* space, Index row, Index col, bool add,
                             MatrixView block) const {
  const PackedRun packed = placed(run, space);
  multiply_packed(runs.type, packed.from_row(row), packed.from_row(b ? a_rows() + col : col),
                  b ? out.cols : row - col, add, block);
}

/// Each slice needs a triangle of its own, and enough runs to make up for adding it.
bool PackedProduct::suits_slices() const {
  constexpr Index kMostRows = 640;
  return !b && out.rows <= kMostRows && runs.count >= Index{4} * omp_get_max_threads();
}

Index PackedProduct::slice_cols() const {
  if (!suits_slices()) return runs.cols;
  // Several long ones for each thread, in up to 8 MiB, let a fast core take more than a slow one.
  const Index threads = omp_get_max_threads();
  const Index fitting = (Index{8} << 20) / (8 * out.rows * slice_stride());
  const Index each = std::clamp<Index>(runs.count / threads / 10, 1, std::min<Index>(fitting, 4));
  return ceil_div(runs.count, threads * each) * runs.length;
}

void PackedProduct::compute(CpuBackend& backend) const {
  suits_slices() ? compute_by_slices(backend) : compute_by_blocks(backend);
}

/// Threads pack a few runs together, and then take blocks of the result, the largest first.
void PackedProduct::compute_by_blocks(CpuBackend& backend) const {
  const Index threads = omp_get_max_threads();
  const Index across = ceil_div(out.cols, kBlockCols);
  const Index band = round_up(ceil_div(out.rows, ceil_div(3 * threads, across)), kSliverRows);
  const Index down = ceil_div(out.rows, band);
  // As many as stay in the last cache.
  const Index together = std::clamp<Index>((threads << 19) / run_space(), 1, runs.count);
  float* const space = backend.packing_space(together * run_space());
#pragma omp parallel if (out.rows * out.cols * runs.cols >= 32 * kParallelElements)
  for (Index first = 0; first < runs.count; first += together) {
    const Index count = std::min(together, runs.count - first);
#pragma omp for schedule(dynamic)
    for (Index row = 0; row < packed_rows(); row += kSliverRows) {
      for (Index at = 0; at < count; ++at) pack(first + at, row, space + at * run_space());
    }
#pragma omp for schedule(dynamic)
    for (Index block = 0; block < across * down; ++block) {
      const Index row = block % down * band;
      const Index col = block / down * kBlockCols;
      const MatrixView part =
          out.block(row, col, std::min(band, out.rows - row), std::min(kBlockCols, out.cols - col));
      for (Index at = 0; at < count; ++at)
        multiply(first + at, space + at * run_space(), row, col, accumulate || first + at > 0,
                 part);
    }
  }
}

/// Each thread packs and multiplies runs of its own, so that nothing passes between the cores.
void PackedProduct::compute_by_slices(CpuBackend& backend) const {
  const Index runs_each = slice_cols() / runs.length;
  const Index slices = ceil_div(runs.count, runs_each);
  const Index sum_words = round_up(2 * out.rows * slice_stride(), 16);
  float* const all =
      backend.packing_space(slices * sum_words + omp_get_max_threads() * run_space());
  const auto sum_of = [&](Index slice) {
    return MatrixView{all + slice * sum_words, out.rows, a_rows(), slice_stride()};
  };
#pragma omp parallel
  {
    float* const space = all + slices * sum_words + omp_get_thread_num() * run_space();
#pragma omp for schedule(dynamic)
    for (Index slice = 0; slice < slices; ++slice) {
      const Index first = slice * runs_each;
      for (Index run = first; run < std::min(first + runs_each, runs.count); ++run) {
        for (Index row = 0; row < a_rows(); row += kSliverRows) pack(run, row, space);
        multiply(run, space, 0, 0, run > first, sum_of(slice));
      }
    }
#pragma omp for schedule(dynamic, 16)
    for (Index row = 0; row < out.rows; ++row) {
      double* const total = out.row<double>(row);
      if (!accumulate) std::fill_n(total, row + 1, 0.0);
      for (Index slice = 0; slice < slices; ++slice) {
        const double* part = sum_of(slice).row<double>(row);
        for (Index col = 0; col <= row; ++col) total[col] += part[col];
      }
    }
  }
}

}  // namespace gramscope::detail
