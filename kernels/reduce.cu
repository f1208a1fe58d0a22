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

/// A warp sums one segment of one row into rows 2 · segment and 2 · segment + 1 of `parts`.
template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    row_moments_kernel(Index rows, Index cols, Index segment_length, Plane<const T> matrix,
                       Plane<double> parts) {
  const Index row = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  const Index segment = blockIdx.y;
  const Index end = std::min(cols, (segment + 1) * segment_length);
  double sum = 0;
  double squares = 0;
#pragma unroll 8
  for (Index col = segment * segment_length + threadIdx.x; col < end; col += kWarp) {
    const auto value = static_cast<double>(matrix(row, col));
    sum += value;
    squares += value * value;
  }
  sum = warp_sum(sum);
  squares = warp_sum(squares);
  if (threadIdx.x == 0) {
    parts(2 * segment, row) = sum;
    parts(2 * segment + 1, row) = squares;
  }
}

struct EntryAt {
  Plane<const double> matrix;
  Index cols;
  __host__ __device__ double operator()(Index index) const {
    return matrix.data[index / cols * matrix.stride + index % cols];
  }
};

/// Lends Thrust the workspace. Its own allocator would synchronise the whole device.
struct Lender {
  using value_type = char;
  MatrixView workspace;

  char* allocate(std::ptrdiff_t bytes) const {
    if (bytes > workspace.cols * 8) fail_on_gpu(true, "sum a matrix", "the workspace is too small");
    return static_cast<char*>(workspace.data);
  }
  void deallocate(char* /*memory*/, std::size_t /*bytes*/) const {}
};

}  // namespace

void CudaBackend::add_row_moments(ConstMatrixView matrix, MatrixView moments) {
  const ProfileRange range("row moments");
  constexpr Index kShortestSegment = 1024;
  constexpr int kRowsEachBlock = kBlockThreads / kWarp;
  const Index most_rows = workspace_.cols / 2;
  for (Index first = 0; first < matrix.rows && matrix.cols > 0; first += most_rows) {
    const Index rows = std::min(most_rows, matrix.rows - first);
    const Index wanted = ceil_div(kResidentThreads, rows * kWarp);
    const Index length = round_up(ceil_div(matrix.cols, wanted), kShortestSegment);
    const Index segments = ceil_div(matrix.cols, length);
    with_type(matrix.type, [&]<class T>(T) {
      launch(stream(), row_moments_kernel<T>,
             {ceil_div(rows, kRowsEachBlock), segments, kWarp, kRowsEachBlock}, rows, matrix.cols,
             length, plane_of<T>(rows_of(matrix, first, rows)),
             Plane<double>{workspace_.values(), rows});
    });
    for_each_entry(stream(), 2, rows,
                   AddPartialSums<double>{{workspace_.values(), rows},
                                          segments,
                                          2 * rows,
                                          true,
                                          plane_of<double>(cols_of(moments, first, rows))});
  }
}

double CudaBackend::sum(ConstMatrixView matrix) {
  const thrust::counting_iterator<Index> first(0);
  Lender lender{workspace_};
  try {
    return thrust::transform_reduce(
        thrust::cuda::par(lender).on(stream()), first, first + matrix.rows * matrix.cols,
        EntryAt{plane_of<double>(matrix), matrix.cols}, 0.0, ::cuda::std::plus<double>());
  } catch (const thrust::system_error& error) {
    fail_on_gpu(false, "sum a matrix", error.what());
  }
}

}  // namespace gramscope::detail
