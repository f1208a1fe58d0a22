// Matrix products by cuBLAS, which is column-major and so sees every matrix here transposed.
//
// The summed index is cut into slices that form one batched product, and their results are added in
// float64. That bounds how far float32 rounding can grow, and fills the GPU when the result is
// small. There is no 16-bit syrk, so the triangle is covered by bands of rows.
#include "backend.cuh"
#include "gemm.cuh"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

constexpr Index kBandRows = 256;
/// From this order on, a float64 result alone has tiles enough to fill the GPU.
constexpr Index kLargeOrder = 1024;

cudaDataType cuda_type(ElementType type) {
  if (is_wide(type)) return type == ElementType::float64 ? CUDA_R_64F : CUDA_R_32F;
  return type == ElementType::float16 ? CUDA_R_16F : CUDA_R_16BF;
}

/// No environment variable turns the pedantic type into TF32.
cublasComputeType_t compute_type(ElementType operands) {
  if (operands == ElementType::float64) return CUBLAS_COMPUTE_64F;
  return operands == ElementType::float32 ? CUBLAS_COMPUTE_32F_PEDANTIC : CUBLAS_COMPUTE_32F;
}

cublasOperation_t operation(Transpose op) {
  return op == Transpose::yes ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/// Float32 slices are short for accuracy. The others are as long as keeps the GPU full, since
/// writing and reading a partial result costs as much as a thousand tensor-core products.
Index slice_length(ConstMatrixView a, ConstMatrixView b) {
  constexpr Index kShortest = 1024;
  constexpr Index kLongest = 16384;
  constexpr Index kEntriesToFill = Index{1} << 23;
  if (a.type == ElementType::float32) return kShortest;
  const Index slices = ceil_div(kEntriesToFill, a.rows * b.rows);
  return std::min(kLongest, round_up(ceil_div(a.cols, slices), kShortest));
}

/// One product is a batch of its slices. A stack of products is a batch for each slice.
template <class Sum>
void multiply_slices(cublasHandle_t blas, cudaStream_t stream, MatrixView workspace,
                     ConstMatrixView a, ConstMatrixView b, ProductOptions form, MatrixView out) {
  const Index height = a.rows / form.batch;
  const Index width = b.rows / form.batch;
  const MatrixView part = view_of(workspace.row<Sum>(0), height, width,
                                  round_up(width, kAlignedEntries), workspace.space);
  const Index spacing = height * part.stride;
  const Index capacity = workspace.cols * 8 / (spacing * Index{sizeof(Sum)});
  const Index slice = slice_length(a, b);
  const bool stacked = form.batch > 1;
  for (Index item = 0; item < form.batch; item += capacity) {
    const Index items = std::min(capacity, form.batch - item);
    for (Index first = 0; first < a.cols;) {
      const Index length = std::min(slice, a.cols - first);
      const Index slices = stacked ? 1 : std::min(capacity, (a.cols - first) / length);
      multiply_batch(
          blas, items * slices,
          {a.block(item * height, first, height, length), stacked ? height * a.stride : slice},
          {b.block(item * width, first, width, length), stacked ? width * b.stride : slice},
          {part, spacing});
      for_each_entry(
          stream, items * height, width,
          AddPartialSums<Sum>{{part.row<Sum>(0), part.stride},
                              slices,
                              spacing,
                              form.accumulate || first > 0,
                              device_matrix<double>(rows_of(out, item * height, height))});
      first += slices * length;
    }
  }
}

/// Straight into a float32 result, in bands that are tall enough to fill the GPU.
void multiply_unsliced(cublasHandle_t blas, ConstMatrixView a, ConstMatrixView b,
                       ProductOptions form, MatrixView out) {
  const Index height = a.rows / form.batch;
  const Index band = form.lower ? 2 * kLargestBatched : height;
  for (Index row = 0; row < height; row += band) {
    const Index rows = std::min(band, height - row);
    const Index cols = form.lower ? row + rows : out.cols;
    multiply_batch(blas, form.batch, {rows_of(a, row, rows), height * a.stride},
                   {rows_of(b, 0, cols), out.cols * b.stride},
                   {out.block(row, 0, rows, cols), height * out.stride});
  }
}

}  // namespace

void multiply_batch(cublasHandle_t blas, Index count, Strided<ConstMatrixView> a,
                    Strided<ConstMatrixView> b, Strided<MatrixView> out) {
  with_wide_type(out.first.type, [&]<class Sum>(Sum) {
    const Sum one = 1;
    const Sum zero = 0;
    const cudaDataType type = cuda_type(a.first.type);
    check(cublasGemmStridedBatchedEx_64(
              blas, CUBLAS_OP_T, CUBLAS_OP_N, b.first.rows, a.first.rows, a.first.cols, &one,
              b.first.data, type, b.first.stride, b.spacing, a.first.data, type, a.first.stride,
              a.spacing, &zero, out.first.data, cuda_type(out.first.type), out.first.stride,
              out.spacing, count, compute_type(a.first.type), CUBLAS_GEMM_DEFAULT),
          "multiply a panel");
  });
}

void multiply_tiles(cublasHandle_t blas, Index count, Index edge, Index depth, void* const* table) {
  const float one = 1;
  const float zero = 0;
  check(
      cublasGemmBatchedEx_64(blas, CUBLAS_OP_T, CUBLAS_OP_N, edge, edge, depth, &one, table + count,
                             CUDA_R_16F, depth, table, CUDA_R_16F, depth, &zero, table + 2 * count,
                             CUDA_R_32F, edge, count, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
      "multiply a panel");
}

void CudaBackend::product_in_slices(ConstMatrixView a, ConstMatrixView b, ProductOptions form,
                                    MatrixView out) {
  // Blocks small enough for one partial result to fit the workspace.
  constexpr Index kMostRows = 2048;
  constexpr Index kMostCols = kCudaWorkspaceBytes / 8 / kMostRows;
  const auto multiply =
      a.type == ElementType::float64 ? multiply_slices<double> : multiply_slices<float>;
  if (form.batch > 1) return multiply(blas(), stream(), workspace_, a, b, form, out);
  for (Index row = 0; row < a.rows; row += kMostRows) {
    for (Index col = 0; col < b.rows; col += kMostCols) {
      const Index height = std::min(kMostRows, a.rows - row);
      const Index width = std::min(kMostCols, b.rows - col);
      multiply(blas(), stream(), workspace_, rows_of(a, row, height), rows_of(b, col, width), form,
               out.block(row, col, height, width));
    }
  }
}

void CudaBackend::product(ConstMatrixView a, ConstMatrixView b, ProductOptions form,
                          MatrixView out) {
  const ProfileRange range("product");
  if (out.type == ElementType::float32) return multiply_unsliced(blas(), a, b, form, out);
  const double one = 1;
  const double beta = form.accumulate ? 1 : 0;
  if (form.batch == 1 && a.type == ElementType::float64 &&
      std::max(a.rows, b.rows) >= kLargeOrder) {
    if (!form.lower) return gemm(1, a, Transpose::no, b, Transpose::yes, beta, out);
    check(cublasDsyrk_64(blas(), CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_T, a.rows, a.cols, &one,
                         a.row<double>(0), a.stride, &beta, out.row<double>(0), out.stride),
          "multiply a panel");
  } else if (!form.lower || form.batch > 1) {
    product_in_slices(a, b, form, out);
  } else {
    for (Index row = 0; row < a.rows; row += kBandRows) {
      const Index height = std::min(kBandRows, a.rows - row);
      product_in_slices(rows_of(a, row, height), rows_of(b, 0, row + height), form,
                        out.block(row, 0, height, row + height));
    }
  }
}

void CudaBackend::gemm(double alpha, ConstMatrixView a, Transpose op_a, ConstMatrixView b,
                       Transpose op_b, double beta, MatrixView c) {
  check(cublasDgemm_64(blas(), operation(op_b), operation(op_a), c.cols, c.rows,
                       op_a == Transpose::yes ? a.rows : a.cols, &alpha, b.row<double>(0), b.stride,
                       a.row<double>(0), a.stride, &beta, c.row<double>(0), c.stride),
        "multiply matrices");
}

}  // namespace gramscope::detail
