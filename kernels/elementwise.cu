// Primitives that only move memory. Traffic: each entry is read and written once.
#include "backend.cuh"
#include "launch.cuh"

namespace gramscope::detail {
namespace {

constexpr int kTile = kWarp;
constexpr int kTileStep = kBlockThreads / kTile;

template <class T>
struct Zero {
  DeviceMatrix<T> matrix;
  __device__ void operator()(Index row, Index col) const { matrix(row, col) = T(0.0F); }
};

template <class From, class To>
struct Axpby {
  double alpha;
  DeviceMatrix<const From> from;
  double beta;
  DeviceMatrix<To> to;

  __device__ void operator()(Index row, Index col) const {
    const double kept = beta == 0 ? 0.0 : beta * static_cast<double>(to(row, col));
    to(row, col) = To(alpha * static_cast<double>(from(row, col)) + kept);
  }
};

struct Hadamard {
  DeviceMatrix<const double> from;
  DeviceMatrix<double> to;
  __device__ void operator()(Index row, Index col) const { to(row, col) *= from(row, col); }
};

struct CopyDiagonals {
  DeviceMatrix<const double> from;
  Index from_cols;
  DeviceMatrix<double> to;
  Index to_cols;

  __device__ void operator()(Index row, Index /*col*/) const {
    to(row, row % to_cols) = from(row, row % from_cols);
  }
};

/// Hands each entry that `op.takes` from `op.read` to `op.mirror` of its place. A tile of
/// shared memory keeps both sides coalesced; its extra column avoids bank conflicts.
template <class T, class Op>
__global__ void __launch_bounds__(kBlockThreads) transpose_kernel(Index rows, Index cols, Op op) {
  __shared__ T tile[kTile][kTile + 1];
  const Index first_col = Index{blockIdx.x} * kTile;
  const Index first_row = block_row() * kTile;
  for (unsigned at = threadIdx.y; at < kTile; at += kTileStep) {
    const Index row = first_row + at;
    const Index col = first_col + threadIdx.x;
    if (row < rows && col < cols && op.takes(row, col)) tile[at][threadIdx.x] = op.read(row, col);
  }
  __syncthreads();
  for (unsigned at = threadIdx.y; at < kTile; at += kTileStep) {
    const Index row = first_row + threadIdx.x;
    const Index col = first_col + at;
    if (row < rows && col < cols && op.takes(row, col)) op.mirror(row, col) = tile[threadIdx.x][at];
  }
}

template <class T>
struct Transposition {
  DeviceMatrix<const T> from;
  DeviceMatrix<T> to;
  __device__ bool takes(Index /*row*/, Index /*col*/) const { return true; }
  __device__ T read(Index row, Index col) const { return from(row, col); }
  __device__ T& mirror(Index row, Index col) const { return to(col, row); }
};

struct Mirroring {
  DeviceMatrix<double> to;
  Index order;
  const double* scale;
  const double* shift;

  /// The first row of this row's matrix in the stack. A single matrix is spared the division.
  __device__ Index top(Index row) const { return row < order ? 0 : row / order * order; }
  __device__ bool takes(Index row, Index col) const { return top(row) + col <= row; }
  __device__ double& mirror(Index row, Index col) const {
    return to(top(row) + col, row - top(row));
  }
  __device__ double read(Index row, Index col) const {
    double value = to(row, col);
    if (scale != nullptr) value *= scale[row] * scale[top(row) + col];
    if (shift != nullptr) value += shift[row] + shift[top(row) + col];
    to(row, col) = value;
    return value;
  }
};

template <class T, class Op>
void launch_transpose(cudaStream_t stream, Index rows, Index cols, const Op& op) {
  launch(stream, transpose_kernel<T, Op>,
         {ceil_div(cols, kTile), ceil_div(rows, kTile), kTile, kTileStep}, rows, cols, op);
}

}  // namespace

void CudaBackend::zero(MatrixView matrix) {
  const Index bytes = matrix.rows * matrix.cols * size_of(matrix.type);
  if (bytes > 0 && (matrix.rows == 1 || matrix.stride == matrix.cols))
    return check(cudaMemsetAsync(matrix.data, 0, bytes, stream()), "clear memory");
  with_any_type(matrix.type, [&]<class T>(T) {
    for_each_entry(stream(), matrix.rows, matrix.cols, Zero<T>{device_matrix<T>(matrix)});
  });
}

void CudaBackend::axpby(double alpha, ConstMatrixView from, double beta, MatrixView to) {
  with_any_type(from.type, [&]<class From>(From) {
    with_any_type(to.type, [&]<class To>(To) {
      for_each_entry(
          stream(), to.rows, to.cols,
          Axpby<From, To>{alpha, device_matrix<From>(from), beta, device_matrix<To>(to)});
    });
  });
}

void CudaBackend::hadamard(ConstMatrixView from, MatrixView to) {
  for_each_entry(stream(), to.rows, to.cols,
                 Hadamard{device_matrix<double>(from), device_matrix<double>(to)});
}

void CudaBackend::transpose(ConstMatrixView from, MatrixView to) {
  with_wide_type(to.type, [&]<class T>(T) {
    launch_transpose<T>(stream(), from.rows, from.cols,
                        Transposition<T>{device_matrix<T>(from), device_matrix<T>(to)});
  });
}

void CudaBackend::symmetrize(MatrixView square, const double* scale, const double* shift) {
  launch_transpose<double>(stream(), square.rows, square.cols,
                           Mirroring{device_matrix<double>(square), square.cols, scale, shift});
}

void CudaBackend::copy_diagonals(ConstMatrixView from, MatrixView to) {
  for_each_entry(
      stream(), to.rows, 1,
      CopyDiagonals{device_matrix<double>(from), from.cols, device_matrix<double>(to), to.cols});
}

}  // namespace gramscope::detail
