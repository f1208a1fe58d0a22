// Matrix products: most float64 ones go to the BLAS, and the others to the tile that suits their
// shape.
#include <omp.h>

#include "cpu/backend.hpp"
#include "cpu/dot_tile.hpp"
#include "cpu/lapack.hpp"

#include "cpu/packed_product.hpp"
#include "cpu/parallel.hpp"

namespace gramscope::detail {
namespace {

Packer packer_of(ConstMatrixView matrix) {
  return [matrix](Index row, Index col, Index height, Index width, PackedRun run) {
    pack_rows(matrix.block(row, col, height, width), 0, run);
  };
}

bool has_few_blocks(ConstMatrixView out) { return std::max(out.rows, out.cols) <= kBlockCols; }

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
    backend.axpby(1, rows_of(parts, row, a.rows), 1, out);
}

}  // namespace

float* CpuBackend::packing_space(Index words) {
  // The products prefetch up to two slivers past the end.
  words += 2 * kSliverRows * kNoiseRunWords;
  return runtime_.workspace(words);
}

void CpuBackend::product(ConstMatrixView a, ConstMatrixView b, ProductOptions form,
                         MatrixView out) {
  const double beta = form.accumulate ? 1 : 0;
  const Index height = a.rows / form.batch;
  const Index width = b.rows / form.batch;
  if (a.type == ElementType::float64 && !(form.lower && form.batch == 1 && has_few_blocks(out))) {
    for (Index item = 0; item < form.batch; ++item) {
      const ConstMatrixView left = rows_of(a, item * height, height);
      const MatrixView part = rows_of(out, item * height, height);
      if (form.lower) {
        // Row-major lower is column-major upper.
        cblas_dsyrk(CblasColMajor, CblasUpper, CblasTrans, blas_int(height), blas_int(a.cols), 1,
                    left.row<double>(0), blas_int(a.stride), beta, part.row<double>(0),
                    blas_int(out.stride));
      } else {
        gemm(1, left, Transpose::no, rows_of(b, item * width, width), Transpose::yes, beta, part);
      }
    }
    return;
  }
  if (form.batch == 1 && !has_few_blocks(out) && out.rows > 0 && out.cols > 0 && a.cols > 0) {
    const PackedProduct packed{
        {a.cols, a.type}, packer_of(a), form.lower ? Packer() : packer_of(b), out, form.accumulate};
    return packed.compute(*this);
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

void CpuBackend::add_noise_gram(const NoiseBlock& block, Index cols, MatrixView panel,
                                MatrixView gram, MatrixView moments) {
  if (panel.type == ElementType::float64 || gram.rows > gram.cols || has_few_blocks(gram)) {
    return Backend::add_noise_gram(block, cols, panel, gram, moments);
  }
  const Index words = panel.type == ElementType::float32 ? kNoiseRunWords : kRunWords;
  PackedProduct product{{cols, panel.type, words}, {}, {}, gram};
  const Index slice = product.slice_cols();
  const Array parts = Array::zeros(*this, 2 * ceil_div(cols, slice), gram.rows);
  product.a = [&](Index row, Index col, Index height, Index width, PackedRun run) {
    pack_noise(block.at(row, col), panel.type, width, run,
               parts.block(col / slice * 2, row, 2, height));
  };
  product.compute(*this);
  for (Index row = 0; row < parts.rows; row += 2) axpby(1, rows_of(parts, row, 2), 1, moments);
}

void CpuBackend::gemm(double alpha, ConstMatrixView a, Transpose op_a, ConstMatrixView b,
                      Transpose op_b, double beta, MatrixView c) {
  const auto op = [](Transpose given) {
    return given == Transpose::yes ? CblasTrans : CblasNoTrans;
  };
  cblas_dgemm(CblasRowMajor, op(op_a), op(op_b), blas_int(c.rows), blas_int(c.cols),
              blas_int(op_a == Transpose::yes ? a.rows : a.cols), alpha, a.row<double>(0),
              blas_int(a.stride), b.row<double>(0), blas_int(b.stride), beta, c.row<double>(0),
              blas_int(c.stride));
}

}  // namespace gramscope::detail
