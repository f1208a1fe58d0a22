// Matrix products by cuBLAS, which is column-major and so sees every matrix here transposed.
//
// The summed index is cut into slices that form one batched product, and their results are added in
// float64. That bounds how far float32 rounding can grow, and fills the GPU when the result is
// small. There is no bfloat16 syrk, so the triangle is covered by bands of rows.
#include "backend.cuh"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

constexpr Index kBandRows = 256;
/// Tensor cores want the rows of a result aligned.
constexpr Index kAlignedEntries = 8;
/// From this order on, a float64 result alone has tiles enough to fill the GPU.
constexpr Index kLargeOrder = 1024;

cudaDataType cuda_type(ElementType type) {
  if (type == ElementType::float64) return CUDA_R_64F;
  return type == ElementType::float32 ? CUDA_R_32F : CUDA_R_16BF;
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

/// `count` products a bᵀ, whose operands lie `a_spacing` and `b_spacing` elements apart, stacked in
/// the workspace. `Sum` is float, or double for float64 operands.
template <class Sum>
Plane<const Sum> multiply_batch(cublasHandle_t blas, MatrixView workspace, ConstMatrixView a,
                                Index a_spacing, ConstMatrixView b, Index b_spacing, Index count) {
  const Sum one = 1;
  const Sum zero = 0;
  constexpr bool kWide = sizeof(Sum) == 8;
  const Index stride = round_up(b.rows, kAlignedEntries);
  check(cublasGemmStridedBatchedEx_64(
            blas, CUBLAS_OP_T, CUBLAS_OP_N, b.rows, a.rows, a.cols, &one, b.data, cuda_type(b.type),
            b.stride, b_spacing, a.data, cuda_type(a.type), a.stride, a_spacing, &zero,
            workspace.data, kWide ? CUDA_R_64F : CUDA_R_32F, stride, a.rows * stride, count,
            kWide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
        "multiply a panel");
  return {workspace.row<Sum>(0), stride};
}

/// One product is a batch of its slices. A stack of products is a batch for each slice.
template <class Sum>
void multiply_slices(cublasHandle_t blas, cudaStream_t stream, MatrixView workspace,
                     ConstMatrixView a, ConstMatrixView b, Product form, MatrixView out) {
  const Index height = a.rows / form.batch;
  const Index width = b.rows / form.batch;
  const Index spacing = height * round_up(width, kAlignedEntries);
  const Index capacity = workspace.cols * 8 / (spacing * Index{sizeof(Sum)});
  const Index slice = slice_length(a, b);
  const bool stacked = form.batch > 1;
  for (Index item = 0; item < form.batch; item += capacity) {
    const Index items = std::min(capacity, form.batch - item);
    for (Index first = 0; first < a.cols;) {
      const Index length = std::min(slice, a.cols - first);
      const Index slices = stacked ? 1 : std::min(capacity, (a.cols - first) / length);
      const Plane<const Sum> parts = multiply_batch<Sum>(
          blas, workspace, a.block(item * height, first, height, length),
          stacked ? height * a.stride : slice, b.block(item * width, first, width, length),
          stacked ? width * b.stride : slice, items * slices);
      for_each_entry(stream, items * height, width,
                     AddPartialSums<Sum>{parts, slices, spacing, form.accumulate || first > 0,
                                         plane_of<double>(rows_of(out, item * height, height))});
      first += slices * length;
    }
  }
}

}  // namespace

void CudaBackend::product_in_slices(ConstMatrixView a, ConstMatrixView b, Product form,
                                    MatrixView out) {
  // Blocks small enough for one partial result to fit the workspace.
  constexpr Index kMostRows = 2048;
  constexpr Index kMostCols = kWorkspaceBytes / 8 / kMostRows;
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

void CudaBackend::product(ConstMatrixView a, ConstMatrixView b, Product form, MatrixView out) {
  const ProfileRange range("product");
  const double one = 1;
  const double keep = form.accumulate ? 1 : 0;
  if (form.batch == 1 && a.type == ElementType::float64 &&
      std::max(a.rows, b.rows) >= kLargeOrder) {
    if (!form.lower) return gemm(1, a, Transpose::no, b, Transpose::yes, keep, out);
    check(cublasDsyrk_64(blas(), CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_T, a.rows, a.cols, &one,
                         a.row<double>(0), a.stride, &keep, out.row<double>(0), out.stride),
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

void CudaBackend::gemm(double scale, ConstMatrixView a, Transpose op_a, ConstMatrixView b,
                       Transpose op_b, double keep, MatrixView c) {
  check(cublasDgemm_64(blas(), operation(op_b), operation(op_a), c.cols, c.rows,
                       op_a == Transpose::yes ? a.rows : a.cols, &scale, b.row<double>(0), b.stride,
                       a.row<double>(0), a.stride, &keep, c.row<double>(0), c.stride),
        "multiply matrices");
}

}  // namespace gramscope::detail
