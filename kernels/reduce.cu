// Sums. Traffic: one read of the matrix.
#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/system_error.h>
#include <thrust/transform_reduce.h>

#include <cuda/std/functional>

#include "backend.cuh"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

struct TwoSums {
  double first = 0;
  double second = 0;
};

/// A column here is `Width` neighbouring entries, which come in one load.
template <class T, int Width>
struct EntryAndSquare {
  DeviceMatrix<const T> matrix;
  __device__ TwoSums operator()(Index row, Index col) const {
    const auto packet = *reinterpret_cast<const Packet<T, Width>*>(&matrix(row, col * Width));
    TwoSums sums;
#pragma unroll
    for (const T entry : packet.values) {
      const auto value = static_cast<double>(entry);
      sums = {sums.first + value, sums.second + value * value};
    }
    return sums;
  }
};

/// A warp sums one segment of one row into rows 2 · segment and 2 · segment + 1 of `parts`.
template <class Terms>
__global__ void __launch_bounds__(kBlockThreads)
    row_sums_kernel(Index first_row, Index rows, Index cols, Index segment_length, Terms terms,
                    DeviceMatrix<double> parts) {
  const Index row = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  const Index segment = blockIdx.y;
  const Index end = std::min(cols, (segment + 1) * segment_length);
  TwoSums sums;
#pragma unroll 4
  for (Index col = segment * segment_length + threadIdx.x; col < end; col += kWarp) {
    const TwoSums term = terms(first_row + row, col);
    sums = {sums.first + term.first, sums.second + term.second};
  }
  sums = {warp_sum(sums.first), warp_sum(sums.second)};
  if (threadIdx.x == 0) {
    parts(2 * segment, row) = sums.first;
    parts(2 * segment + 1, row) = sums.second;
  }
}

template <class Terms>
void add_row_sums(cudaStream_t stream, const Array& workspace, Index cols, const Terms& terms,
                  MatrixView sums) {
  constexpr Index kShortestSegment = 1024;
  const Index most_rows = workspace.cols / 2;
  for (Index first = 0; first < sums.cols && cols > 0; first += most_rows) {
    const Index rows = std::min(most_rows, sums.cols - first);
    const Index wanted = ceil_div(kResidentThreads, rows * kWarp);
    const Index length = round_up(ceil_div(cols, wanted), kShortestSegment);
    const Index segments = ceil_div(cols, length);
    launch(stream, row_sums_kernel<Terms>,
           {ceil_div(rows, kBlockWarps), segments, kWarp, kBlockWarps}, first, rows, cols, length,
           terms, DeviceMatrix<double>{workspace.values(), rows});
    for_each_entry(stream, 2, rows,
                   AddPartialSums<double>{{workspace.values(), rows},
                                          segments,
                                          2 * rows,
                                          true,
                                          device_matrix<double>(cols_of(sums, first, rows))});
  }
}

/// One warp for each of the 2 · rows sums.
__global__ void __launch_bounds__(kBlockThreads)
    segment_sums_kernel(const double* parts, Index segments, Index rows,
                        DeviceMatrix<double> sums) {
  const Index row = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  double sum = 0;
  for (Index segment = threadIdx.x; segment < segments; segment += kWarp)
    sum += parts[(gridDim.y * segment + blockIdx.y) * rows + row];
  sum = warp_sum(sum);
  if (threadIdx.x == 0) sums(blockIdx.y, row) += sum;
}

struct EntryAt {
  DeviceMatrix<const double> matrix;
  Index cols;
  __host__ __device__ double operator()(Index index) const {
    return matrix.data[index / cols * matrix.stride + index % cols];
  }
};

/// Lends Thrust the workspace. Its own allocator would synchronise the whole device.
struct WorkspaceAllocator {
  using value_type = char;
  MatrixView workspace;

  char* allocate(std::ptrdiff_t bytes) const {
    if (bytes > workspace.cols * 8) fail_on_gpu(true, "sum a matrix", "the workspace is too small");
    return static_cast<char*>(workspace.data);
  }
  void deallocate(char* /*memory*/, std::size_t /*bytes*/) const {}
};

}  // namespace

void add_segment_sums(cudaStream_t stream, const double* parts, Index segments, MatrixView sums) {
  launch(stream, segment_sums_kernel,
         {ceil_div(sums.cols, kBlockWarps), sums.rows, kWarp, kBlockWarps}, parts, segments,
         sums.cols, device_matrix<double>(sums));
}

void CudaBackend::add_row_moments(ConstMatrixView matrix, MatrixView moments) {
  const ProfileRange range("row moments");
  with_type(matrix.type, [&]<class T>(T) {
    constexpr int kWidth = 16 / sizeof(T);
    const Index packed = packed_cols<T, kWidth>(matrix);
    const ConstMatrixView rest = cols_of(matrix, packed, matrix.cols - packed);
    add_row_sums(stream(), workspace_, packed / kWidth,
                 EntryAndSquare<T, kWidth>{device_matrix<T>(matrix)}, moments);
    add_row_sums(stream(), workspace_, rest.cols, EntryAndSquare<T, 1>{device_matrix<T>(rest)},
                 moments);
  });
}

double CudaBackend::sum(ConstMatrixView matrix) {
  const thrust::counting_iterator<Index> first(0);
  WorkspaceAllocator allocator{workspace_};
  try {
    return thrust::transform_reduce(
        thrust::cuda::par(allocator).on(stream()), first, first + matrix.rows * matrix.cols,
        EntryAt{device_matrix<double>(matrix), matrix.cols}, 0.0, ::cuda::std::plus<double>());
  } catch (const thrust::system_error& error) {
    fail_on_gpu(false, "sum a matrix", error.what());
  }
}

}  // namespace gramscope::detail
