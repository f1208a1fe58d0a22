#pragma once

#include "launch.cuh"

namespace gramscope::detail {

/// The sum over a warp, in every lane.
__device__ inline double warp_sum(double value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

/// out (+)= the sum of `count` matrices that lie `spacing` elements apart, in float64. The order is
/// fixed, which atomics would not give.
template <class T>
struct AddPartialSums {
  DeviceMatrix<const T> first;
  Index count;
  Index spacing;
  bool accumulate;
  DeviceMatrix<double> out;

  __device__ void operator()(Index row, Index col) const {
    const T* part = &first(row, col);
    double total = accumulate ? out(row, col) : 0;
#pragma unroll 4
    for (Index index = 0; index < count; ++index) total += part[index * spacing];
    out(row, col) = total;
  }
};

/// For many segments of few rows, where `AddPartialSums` would have too few threads. `parts` is
/// a contiguous stack of one matrix for each segment, and all are added to `sums`.
void add_segment_sums(cudaStream_t stream, const double* parts, Index segments, MatrixView sums);

}  // namespace gramscope::detail
