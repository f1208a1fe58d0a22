// Primitives that only move memory. Traffic: each entry is read and written once.
#include "backend.cuh"
#include "launch.cuh"

namespace gramscope::detail {
namespace {

constexpr int kTile = kWarp;
constexpr int kTileStep = kBlockThreads / kTile;

template <class T>
struct Zero {
  Plane<T> matrix;
  __device__ void operator()(Index row, Index col) const { matrix(row, col) = T(0.0F); }
};

template <class From, class To>
struct Combine {
  double scale;
  Plane<const From> from;
  double keep;
  Plane<To> to;

  __device__ void operator()(Index row, Index col) const {
    const double kept = keep == 0 ? 0.0 : keep * static_cast<double>(to(row, col));
    to(row, col) = To(scale * static_cast<double>(from(row, col)) + kept);
  }
};

struct Hadamard {
  Plane<const double> from;
  Plane<double> to;
  __device__ void operator()(Index row, Index col) const { to(row, col) *= from(row, col); }
};

/// Hands each entry that `turn.takes` from `turn.read` to `turn.to` at the mirrored place. A tile
/// of shared memory keeps both sides coalesced; its extra column avoids bank conflicts.
template <class T, class Turn>
__global__ void __launch_bounds__(kBlockThreads) turn_kernel(Index rows, Index cols, Turn turn) {
  __shared__ T tile[kTile][kTile + 1];
  const Index first_col = Index{blockIdx.x} * kTile;
  const Index first_row = block_row() * kTile;
  for (unsigned at = threadIdx.y; at < kTile; at += kTileStep) {
    const Index row = first_row + at;
    const Index col = first_col + threadIdx.x;
    if (row < rows && col < cols && turn.takes(row, col))
      tile[at][threadIdx.x] = turn.read(row, col);
  }
  __syncthreads();
  for (unsigned at = threadIdx.y; at < kTile; at += kTileStep) {
    const Index row = first_row + threadIdx.x;
    const Index col = first_col + at;
    if (row < rows && col < cols && turn.takes(row, col)) turn.to(col, row) = tile[threadIdx.x][at];
  }
}

template <class T>
struct Transposition {
  Plane<const T> from;
  Plane<T> to;
  __device__ bool takes(Index /*row*/, Index /*col*/) const { return true; }
  __device__ T read(Index row, Index col) const { return from(row, col); }
};

struct Mirroring {
  Plane<double> to;
  const double* scale;
  const double* shift;

  __device__ bool takes(Index row, Index col) const { return col <= row; }
  __device__ double read(Index row, Index col) const {
    double value = to(row, col);
    if (scale != nullptr) value *= scale[row] * scale[col];
    if (shift != nullptr) value += shift[row] + shift[col];
    to(row, col) = value;
    return value;
  }
};

template <class T, class Turn>
void launch_turn(cudaStream_t stream, Index rows, Index cols, const Turn& turn) {
  launch(stream, turn_kernel<T, Turn>,
         {ceil_div(cols, kTile), ceil_div(rows, kTile), kTile, kTileStep}, rows, cols, turn);
}

}  // namespace

void CudaBackend::zero(MatrixView matrix) {
  with_any_type(matrix.type, [&]<class T>(T) {
    for_each_entry(stream(), matrix.rows, matrix.cols, Zero<T>{plane_of<T>(matrix)});
  });
}

void CudaBackend::combine(double scale, ConstMatrixView from, double keep, MatrixView to) {
  with_any_type(from.type, [&]<class From>(From) {
    with_any_type(to.type, [&]<class To>(To) {
      for_each_entry(stream(), to.rows, to.cols,
                     Combine<From, To>{scale, plane_of<From>(from), keep, plane_of<To>(to)});
    });
  });
}

void CudaBackend::hadamard(ConstMatrixView from, MatrixView to) {
  for_each_entry(stream(), to.rows, to.cols,
                 Hadamard{plane_of<double>(from), plane_of<double>(to)});
}

void CudaBackend::transpose(ConstMatrixView from, MatrixView to) {
  with_wide_type(to.type, [&]<class T>(T) {
    launch_turn<T>(stream(), from.rows, from.cols,
                   Transposition<T>{plane_of<T>(from), plane_of<T>(to)});
  });
}

void CudaBackend::symmetrize(MatrixView square, const double* scale, const double* shift) {
  launch_turn<double>(stream(), square.rows, square.cols,
                      Mirroring{plane_of<double>(square), scale, shift});
}

}  // namespace gramscope::detail
