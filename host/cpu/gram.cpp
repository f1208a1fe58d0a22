// Matrix products. Float64 goes to the BLAS. The others are shared among the threads in a way that
// fixes the order of additions.
#include <omp.h>

#include "cpu/backend.hpp"
#include "cpu/dot_tile.hpp"
#include "cpu/lapack.hpp"
#include "cpu/noise.hpp"
#include "cpu/packed.hpp"
#include "cpu/parallel.hpp"

namespace gramscope::detail {
namespace {

/// Packs a block of an operand, given by its corner and size, at the start of a run.
using Packer = std::function<void(Index row, Index col, Index height, Index width, PackedRun)>;

Packer packer_of(ConstMatrixView matrix) {
  return [matrix](Index row, Index col, Index height, Index width, PackedRun run) {
    pack_rows(matrix.block(row, col, height, width), 0, run);
  };
}

bool has_few_blocks(ConstMatrixView out) { return std::max(out.rows, out.cols) <= kBlockCols; }

/// out (+)= a bᵀ
struct PackedProduct {
  ElementType type;
  Index cols;
  Packer a;
  Packer b;  ///< Empty where b is a, and only the lower triangle is wanted.
  MatrixView out;
  bool accumulate = true;

  /// Columns in a run. Runs are about equal, so that no short one is left at the end.
  Index run_cols() const {
    return round_up(ceil_div(cols, ceil_div(words_in(cols, type), kRunWords)), 16);
  }
  Index runs() const { return ceil_div(cols, run_cols()); }
  Index a_rows() const { return round_up(out.rows, kSliverRows); }
  Index packed_rows() const { return a_rows() + (b ? round_up(out.cols, kSliverRows) : 0); }
  /// Room for one run of both operands.
  Index run_space() const { return packed_rows() * words_in(run_cols(), type); }
  Index width_of(Index run) const { return std::min(run_cols(), cols - run * run_cols()); }
  PackedRun placed(Index run, float* space) const { return {space, words_in(width_of(run), type)}; }

  /// One sliver of a, or of b, which follows it.
  void pack(Index run, Index row, float* space) const {
    const bool first = row < a_rows();
    const Index own = first ? row : row - a_rows();
    (first ? a : b)(own, run * run_cols(),
                    std::min(kSliverRows, (first ? out.rows : out.cols) - own), width_of(run),
                    placed(run, space).from_row(row));
  }

  void multiply(Index run, float* space, Index row, Index col, MatrixView block) const {
    const PackedRun packed = placed(run, space);
    multiply_packed(type, packed.from_row(row), packed.from_row(b ? a_rows() + col : col),
                    b ? out.cols : row - col, accumulate || run > 0, block);
  }

  bool is_worth_threads() const { return out.rows * out.cols * cols >= 32 * kParallelElements; }

  /// As many runs as stay in the last cache.
  Index runs_at_once() const {
    return std::clamp<Index>((Index{1} << 19) * omp_get_max_threads() / run_space(), 1, runs());
  }

  /// Threads pack a few runs together, and then take blocks of the result, the largest first.
  void add_by_blocks(float* space) const {
    const Index across = ceil_div(out.cols, kBlockCols);
    const Index band = round_up(
        ceil_div(out.rows, ceil_div(Index{3} * omp_get_max_threads(), across)), kSliverRows);
    const Index down = ceil_div(out.rows, band);
    const Index together = runs_at_once();
#pragma omp parallel if (is_worth_threads())
    for (Index first = 0; first < runs(); first += together) {
      const Index count = std::min(together, runs() - first);
#pragma omp for schedule(dynamic)
      for (Index row = 0; row < packed_rows(); row += kSliverRows) {
        for (Index at = 0; at < count; ++at) pack(first + at, row, space + at * run_space());
      }
#pragma omp for schedule(dynamic)
      for (Index block = 0; block < across * down; ++block) {
        const Index row = block % down * band;
        const Index col = block / down * kBlockCols;
        const MatrixView part = out.block(row, col, std::min(band, out.rows - row),
                                          std::min(kBlockCols, out.cols - col));
        for (Index at = 0; at < count; ++at)
          multiply(first + at, space + at * run_space(), row, col, part);
      }
    }
  }
};

/// A small result has too few blocks, so threads take slices of the summed index instead.
void add_by_slices(Backend& backend, ConstMatrixView a, ConstMatrixView b, bool lower,
                   MatrixView out) {
  if (omp_get_max_threads() == 1) return add_dot_products(a, b, lower, out);
  const Index slice = round_up(ceil_div(a.cols, Index{4} * omp_get_max_threads()), 1024);
  const Array parts = Array::zeros(backend, ceil_div(a.cols, slice) * a.rows, b.rows);
  for_each_strip(a.rows, a.cols, slice, [&](Index first, Index count) {
    add_dot_products(cols_of(a, first, count), cols_of(b, first, count), lower,
                     rows_of(parts, first / slice * a.rows, a.rows));
  });
  for (Index row = 0; row < parts.rows; row += a.rows)
    backend.combine(1, rows_of(parts, row, a.rows), 1, out);
}

}  // namespace

bool CpuBackend::has_bfloat16_products() const { return has_native_bfloat16(); }

float* CpuBackend::packing_space(Index words) {
  // The products prefetch up to two slivers past the end.
  words += 2 * kSliverRows * kRunWords;
  if (packed_.cols < words) {
    packed_ = {};
    packed_ = Array(*this, 1, words, ElementType::float32);
  }
  return packed_.row<float>(0);
}

void CpuBackend::product(ConstMatrixView a, ConstMatrixView b, Product form, MatrixView out) {
  const double keep = form.accumulate ? 1 : 0;
  const Index height = a.rows / form.batch;
  const Index width = b.rows / form.batch;
  if (a.type == ElementType::float64) {
    for (Index item = 0; item < form.batch; ++item) {
      const ConstMatrixView left = rows_of(a, item * height, height);
      const MatrixView part = rows_of(out, item * height, height);
      if (form.lower) {
        // Row-major lower is column-major upper.
        dsyrk_("U", "T", blas_int(height), blas_int(a.cols), 1, left.row<double>(0),
               blas_int(a.stride), keep, part.row<double>(0), blas_int(out.stride));
      } else {
        gemm(1, left, Transpose::no, rows_of(b, item * width, width), Transpose::yes, keep, part);
      }
    }
    return;
  }
  if (form.batch == 1 && !has_few_blocks(out) && out.rows > 0 && out.cols > 0 && a.cols > 0) {
    const PackedProduct packed{
        a.type, a.cols, packer_of(a), form.lower ? Packer() : packer_of(b), out, form.accumulate};
    return packed.add_by_blocks(packing_space(packed.runs_at_once() * packed.run_space()));
  }
  if (!form.accumulate) zero(out);
  if (a.cols == 0) return;
  if (form.batch == 1) return add_by_slices(*this, a, b, form.lower, out);
#pragma omp parallel for schedule(dynamic)
  for (Index item = 0; item < form.batch; ++item) {
    add_dot_products(rows_of(a, item * height, height), rows_of(b, item * width, width), form.lower,
                     rows_of(out, item * height, height));
  }
}

void CpuBackend::add_noise_gram(const NoiseBlock& block, MatrixView panel, MatrixView gram,
                                MatrixView moments) {
  if (panel.type == ElementType::float64 || has_few_blocks(gram)) {
    return Backend::add_noise_gram(block, panel, gram, moments);
  }
  // Noise goes from L1 straight into the packed layout. A sliver's rows belong to one thread.
  const Packer pack_noise = [&](Index row, Index col, Index height, Index width, PackedRun run) {
    alignas(64) float values[kSliverRows * kNoiseStrip];
    for (Index at = 0; at < width; at += kNoiseStrip) {
      const MatrixView tile{values, height, std::min(kNoiseStrip, width - at), kNoiseStrip,
                            panel.type};
      fill_noise_strip(block.at(row, col + at), tile);
      add_moments_of_rows(tile, cols_of(moments, row, height));
      pack_rows(tile, words_in(at, panel.type), run);
    }
  };
  const PackedProduct product{panel.type, panel.cols, pack_noise, {}, gram};
  product.add_by_blocks(packing_space(product.runs_at_once() * product.run_space()));
}

void CpuBackend::gemm(double scale, ConstMatrixView a, Transpose op_a, ConstMatrixView b,
                      Transpose op_b, double keep, MatrixView c) {
  // Column-major code sees every matrix transposed, so it is asked for cᵀ = op(b)ᵀ op(a)ᵀ.
  dgemm_(op_b == Transpose::yes ? "T" : "N", op_a == Transpose::yes ? "T" : "N", blas_int(c.cols),
         blas_int(c.rows), blas_int(op_a == Transpose::yes ? a.rows : a.cols), scale,
         b.row<double>(0), blas_int(b.stride), a.row<double>(0), blas_int(a.stride), keep,
         c.row<double>(0), blas_int(c.stride));
}

}  // namespace gramscope::detail
