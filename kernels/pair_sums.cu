// Passes over a matrix of pairs. Traffic: one read of the matrix.
#include "backend.cuh"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

struct DifferenceProducts {
  DeviceMatrix<const double> gram;
  DeviceMatrix<const double> table;
  double bound;
  DeviceMatrix<double> out;

  __device__ void operator()(Index row, Index col) const {
    const RowDifference own(table.data, table.stride, row), other(table.data, table.stride, col);
    out(row, col) = own.dot(other, gram.data, gram.stride, bound);
  }
};

template <class T>
struct SmallBlockSums {
  DeviceMatrix<const double> matrix;
  BlockRanges blocks;
  DeviceMatrix<T> out;

  __device__ void operator()(Index down, Index across) const {
    out.store(down, across, blocks.sum(matrix.data, matrix.stride, down, across));
  }
};

/// A warp for each block of the matrix.
template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    wide_block_sums_kernel(DeviceMatrix<const double> matrix, BlockRanges blocks, Index rows,
                           Index cols, DeviceMatrix<T> out) {
  const Index block = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  if (block >= rows * cols) return;
  const Index down = block / cols, across = block % cols;
  const double total = warp_sum(
      blocks.sum(matrix.data, matrix.stride, down, across, static_cast<int>(threadIdx.x), kWarp));
  if (threadIdx.x == 0) out.store(down, across, total);
}

/// Neighbouring threads take neighbouring diagonals, so together they read a piece of a row.
struct DiagonalMoments {
  DeviceMatrix<const double> square;
  Index order;
  DeviceMatrix<double> moments;

  __device__ void operator()(Index /*row*/, Index diagonal) const {
    double sum = 0, squares = 0;
#pragma unroll 8
    for (Index row = 0; row < order - diagonal; ++row) {
      const double entry = square(row, row + diagonal);
      sum += entry;
      squares += entry * entry;
    }
    moments(0, diagonal) = sum;
    moments(1, diagonal) = squares;
  }
};

/// A warp for each row.
__global__ void __launch_bounds__(kBlockThreads)
    duplicates_kernel(DeviceMatrix<const double> gram, Index rows, const double* limits,
                      double* originals) {
  const Index i = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  if (i >= rows) return;
  Index j = threadIdx.x;
  while (j < i && !lie_within(gram(i, i), gram(j, j), gram(i, j), limits[i], limits[j])) j += kWarp;
  auto first = static_cast<double>(std::min(i, j));
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    first = fmin(first, __shfl_xor_sync(kAllLanes, first, distance));
  if (threadIdx.x == 0) originals[i] = first;
}

}  // namespace

void CudaBackend::difference_products(ConstMatrixView gram, ConstMatrixView differences,
                                      double bound, MatrixView out) {
  for_each_entry(stream(), out.rows, out.cols,
                 DifferenceProducts{device_matrix<double>(gram), device_matrix<double>(differences),
                                    bound, device_matrix<double>(out)});
}

void CudaBackend::block_sums(ConstMatrixView matrix, const BlockRanges& blocks, MatrixView out) {
  with_wide_type(out.type, [&]<class T>(T) {
    if (matrix.cols < out.cols * (kWarp / 2)) {
      return for_each_entry(
          stream(), out.rows, out.cols,
          SmallBlockSums<T>{device_matrix<double>(matrix), blocks, device_matrix<T>(out)});
    }
    launch(stream(), wide_block_sums_kernel<T>,
           {ceil_div(out.rows * out.cols, kBlockWarps), 1, kWarp, kBlockWarps},
           device_matrix<double>(matrix), blocks, out.rows, out.cols, device_matrix<T>(out));
  });
}

void CudaBackend::diagonal_moments(ConstMatrixView square, MatrixView moments) {
  for_each_entry(
      stream(), 1, square.cols,
      DiagonalMoments{device_matrix<double>(square), square.cols, device_matrix<double>(moments)});
}

void CudaBackend::find_duplicates(ConstMatrixView gram, const double* limits, double* originals) {
  launch(stream(), duplicates_kernel, {ceil_div(gram.rows, kBlockWarps), 1, kWarp, kBlockWarps},
         device_matrix<double>(gram), gram.rows, limits, originals);
}

}  // namespace gramscope::detail
