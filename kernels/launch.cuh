// How every kernel is launched, and the shapes of work that several of them share.
#pragma once

#include <algorithm>

#include "backend/array.hpp"
#include "errors.cuh"

namespace gramscope::detail {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFFU;
inline constexpr int kBlockThreads = 256;
inline constexpr int kBlockWarps = kBlockThreads / kWarp;
inline constexpr Index kMostGridRows = 65535;
/// About what the largest GPUs keep resident. Work is split further only to reach it.
inline constexpr Index kResidentThreads = Index{1} << 18;

/// A matrix as a kernel takes it.
template <class T>
struct DeviceMatrix {
  T* data;
  Index stride;
  __device__ T& operator()(Index row, Index col) const { return data[row * stride + col]; }
  template <class Value>
  __device__ void store(Index row, Index col, Value value) const {
    (*this)(row, col) = static_cast<T>(value);
  }
};

template <class T, class Void>
auto device_matrix(const BasicMatrixView<Void>& view) {
  auto* data = view.template row<T>(0);
  return DeviceMatrix<std::remove_pointer_t<decltype(data)>>{data, view.stride};
}

/// Neighbours in a row, for one wide load or store.
template <class T, int Width>
struct alignas(Width * sizeof(T)) Packet {
  T values[Width];
};

/// How many leading columns of a matrix are whole, aligned packets.
template <class T, int Width>
Index packed_cols(ConstMatrixView matrix) {
  const bool aligned =
      reinterpret_cast<std::uintptr_t>(matrix.data) % sizeof(Packet<T, Width>) == 0 &&
      matrix.stride % Width == 0;
  return aligned ? matrix.cols / Width * Width : 0;
}

struct Grid {
  Index across = 1;
  Index down = 1;
  int block_width = kBlockThreads;
  int block_height = 1;
};

/// Rows of blocks beyond `kMostGridRows` fold into the third axis, so a few can lie past the end.
template <class... Formals, class... Arguments>
void launch(cudaStream_t stream, void (*kernel)(Formals...), Grid grid,
            const Arguments&... arguments) {
  if (grid.across == 0 || grid.down == 0) return;
  if (grid.across > INT32_MAX) fail_on_gpu(true, "launch a kernel", "the matrix is too wide");
  const Index layers = ceil_div(grid.down, kMostGridRows);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(grid.across, ceil_div(grid.down, layers), layers);
  config.blockDim = dim3(grid.block_width, grid.block_height);
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

__device__ inline Index block_row() { return Index{blockIdx.z} * gridDim.y + blockIdx.y; }
__device__ inline Index thread_col() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

template <class Operation>
__global__ void __launch_bounds__(kBlockThreads)
    entries_kernel(Index rows, Index cols, Operation operation) {
  const Index col = thread_col();
  const Index row = block_row() * blockDim.y + threadIdx.y;
  if (row < rows && col < cols) operation(row, col);
}

/// Runs operation(row, col) for each entry. Neighbouring threads take neighbouring columns.
template <class Operation>
void for_each_entry(cudaStream_t stream, Index rows, Index cols, const Operation& operation) {
  int width = 1;
  while (width < kBlockThreads && width < cols) width *= 2;
  const int height = kBlockThreads / width;
  launch(stream, entries_kernel<Operation>,
         {ceil_div(cols, width), ceil_div(rows, height), width, height}, rows, cols, operation);
}

/// For work that runs down columns. One thread a column is coalesced but can leave most of the GPU
/// idle, so the rows are cut into chunks, one for each row of threads in a block.
struct ColumnChunks {
  static constexpr int kMostThreads = 512;

  ColumnChunks(Index rows, Index cols) {
    constexpr Index kShortestChunk = 16;
    int count = 1;
    while (count * kWarp < kMostThreads && count * cols < kResidentThreads &&
           Index{2} * count * kShortestChunk <= rows) {
      count *= 2;
    }
    const int width = std::max(kWarp, kBlockThreads / count);
    grid = {ceil_div(cols, width), 1, width, count};
    length = round_up(ceil_div(rows, count), kNormalsPerDraw);
  }

  Grid grid;
  Index length;
};

}  // namespace gramscope::detail
