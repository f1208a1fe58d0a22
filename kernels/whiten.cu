// The two passes of prewhitening. Traffic: each reads the panel once, and the filter writes it.
// One would not do, since the filter depends on sums over the whole panel.
#include "backend.cuh"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

/// Of some rows of a column. Values are taken from the column's first row, which makes a constant
/// column exactly zero and keeps an offset from cancelling.
struct ColumnSums {
  double sum, squares, motion, binades;
  std::uint64_t used_bits;

  __device__ void add(const ColumnSums& other) {
    sum += other.sum;
    squares += other.squares;
    motion += other.motion;
    binades += other.binades;
    used_bits |= other.used_bits;
  }
};

template <class T>
struct ColumnMoments {
  DeviceMatrix<const T> panel;
  Index rows, cols;
  /// A tall panel is cut into slabs of rows, and `of_slabs` has a row of sums for each.
  Index slabs;
  DeviceMatrix<ColumnSums> of_slabs;
  DeviceMatrix<double> moments;

  __device__ void finish(Index col, const ColumnSums& sums) const {
    const double mean = sums.sum / static_cast<double>(rows);
    moments(kMean, col) = panel(0, col) + mean;
    moments(kVariance, col) = sums.squares - sums.sum * mean;
    moments(kMotion, col) = sums.motion;
    moments(kRounding, col) = rounding_weight(sums.used_bits, sums.binades, sums.motion);
  }

  /// Joins the slabs.
  __device__ void operator()(Index /*row*/, Index col) const {
    ColumnSums sums{};
    for (Index slab = 0; slab < slabs; ++slab) sums.add(of_slabs(slab, col));
    finish(col, sums);
  }
};

template <class T>
__global__ void __launch_bounds__(ColumnChunks::kMostThreads)
    moments_kernel(ColumnMoments<T> task, Index chunk_length) {
  __shared__ ColumnSums parts[ColumnChunks::kMostThreads];
  const Index col = thread_col();
  const Index begin = (Index{blockIdx.y} * blockDim.y + threadIdx.y) * chunk_length;
  const Index end = std::min(task.rows, begin + chunk_length);
  ColumnSums sums{};
  if (col < task.cols && begin < task.rows) {
    const double origin = task.panel(0, col);
    double previous = begin == 0 ? 0 : task.panel(begin - 1, col) - origin;
    const T* entry = &task.panel(begin, col);
#pragma unroll 4
    for (Index left = end - begin; left > 0; --left, entry += task.panel.stride) {
      const double stored = *entry;
      const double value = stored - origin;
      const double step = value - previous;
      sums.add({value, value * value, step * step, squared_binade(stored),
                bits_as<std::uint64_t>(stored)});
      previous = value;
    }
  }
  const unsigned slot = threadIdx.y * blockDim.x + threadIdx.x;
  parts[slot] = sums;
  __syncthreads();
  if (col >= task.cols || threadIdx.y > 0) return;

  for (unsigned chunk = 1; chunk < blockDim.y; ++chunk) sums.add(parts[chunk * blockDim.x + slot]);
  if (task.slabs == 1) return task.finish(col, sums);
  task.of_slabs(blockIdx.y, col) = sums;
}

constexpr Index kRowsEach = 4;

/// A thread filters a few rows of a column, so that few entries are read twice.
template <class In, class Out>
struct Filter {
  DeviceMatrix<const In> panel;
  const double* means;
  Whitening whitening;
  DeviceMatrix<Out> out;
  Index rows;

  /// Also calls visit(at, value, previous) for row `at` of the group.
  template <class Visit>
  __device__ void run(Index group, Index col, const Visit& visit) const {
    const Index begin = group * kRowsEach;
    const double mean = means[col];
    const double trend = whitening.trend(panel(0, col) - mean, panel(rows - 1, col) - mean, rows);
    // All loads come first: the compiler cannot move one past a store that might alias it.
    In stored[kRowsEach + 1];
#pragma unroll
    for (Index at = 0; at <= kRowsEach; ++at)
      stored[at] = panel(std::min(std::max<Index>(begin + at - 1, 0), rows - 1), col);
#pragma unroll
    for (Index at = 0; at < kRowsEach; ++at) {
      const Index row = begin + at;
      if (row >= rows) break;
      const double value = stored[at + 1];
      const double previous = stored[at];
      out(row, col) = Out(row == 0 ? whitening.first_row(value - mean, trend)
                                   : whitening.later_row(value - mean, previous - mean, trend));
      visit(at, value, previous);
    }
  }

  __device__ void operator()(Index group, Index col) const {
    run(group, col, [](Index, double, double) {});
  }
};

/// A warp filters one segment of a group of rows, and sums their step moments on the way.
template <class In, class Out>
__global__ void __launch_bounds__(kBlockThreads, 2)
    filter_and_steps_kernel(Filter<In, Out> filter, Index cols, Index segment_length,
                            const double* rounding, DeviceMatrix<double> parts) {
  const Index group = block_row() * blockDim.y + threadIdx.y;
  if (group * kRowsEach >= filter.rows) return;
  const Index segment = blockIdx.x;
  const Index end = std::min(cols, (segment + 1) * segment_length);
  double steps[kRowsEach] = {};
  double roundings[kRowsEach] = {};
  double norms[kRowsEach] = {};
  for (Index col = segment * segment_length + threadIdx.x; col < end; col += kWarp) {
    const double weight = rounding[col];
    filter.run(group, col, [&](Index at, double value, double previous) {
      steps[at] += (value - previous) * (value - previous);
      roundings[at] += weight * squared_binade(value);
      norms[at] += value * value;
    });
  }
#pragma unroll
  for (Index at = 0; at < kRowsEach; ++at) {
    const Index row = group * kRowsEach + at;
    const double step = warp_sum(steps[at]);
    const double rounded = warp_sum(roundings[at]);
    const double norm = warp_sum(norms[at]);
    if (threadIdx.x > 0 || row >= filter.rows) continue;
    parts(kStepMoments * segment + kSquaredStep, row) = step;
    parts(kStepMoments * segment + kStoredRounding, row) = rounded;
    parts(kStepMoments * segment + kSquaredNorm, row) = norm;
  }
}

}  // namespace

void CudaBackend::column_moments(ConstMatrixView panel, MatrixView moments) {
  const ProfileRange range("column moments");
  constexpr Index kShortestSlab = 2048;
  if (panel.cols == 0) return;
  // One block for every 32 columns of a tall panel would leave most of the GPU idle.
  const Index threads_of_a_slab = ceil_div(panel.cols, kWarp) * ColumnChunks::kMostThreads;
  const Index slabs = std::max<Index>(
      1, std::min(panel.rows / kShortestSlab, kResidentThreads / threads_of_a_slab));
  ColumnChunks chunks(ceil_div(panel.rows, slabs), panel.cols);
  chunks.grid.down = slabs;
  with_wide_type(panel.type, [&]<class T>(T) {
    const ColumnMoments<T> task{device_matrix<T>(panel),
                                panel.rows,
                                panel.cols,
                                slabs,
                                {static_cast<ColumnSums*>(workspace_.data), panel.cols},
                                device_matrix<double>(moments)};
    launch(stream(), moments_kernel<T>, chunks.grid, task, chunks.length);
    if (slabs > 1) for_each_entry(stream(), 1, panel.cols, task);
  });
}

void CudaBackend::whiten(ConstMatrixView panel, const double* means, Whitening whitening,
                         MatrixView out, const StepMoments& steps) {
  constexpr Index kShortestSegment = 1024;
  const ProfileRange range("whiten");
  const Index groups = ceil_div(out.rows, kRowsEach);
  with_wide_type(panel.type, [&]<class In>(In) {
    with_type(out.type, [&]<class Out>(Out) {
      const Filter<In, Out> filter{device_matrix<In>(panel), means, whitening,
                                   device_matrix<Out>(out), out.rows};
      if (steps.rounding == nullptr) return for_each_entry(stream(), groups, out.cols, filter);
      const Index wanted = ceil_div(4 * kResidentThreads, groups * kWarp);
      const Index length = round_up(ceil_div(out.cols, wanted), kShortestSegment);
      const Index segments = ceil_div(out.cols, length);
      if (kStepMoments * segments * out.rows > workspace_.cols)
        fail_on_gpu(true, "whiten a panel", "it has too many rows");
      launch(stream(), filter_and_steps_kernel<In, Out>,
             {segments, ceil_div(groups, kBlockWarps), kWarp, kBlockWarps}, filter, out.cols,
             length, steps.rounding, DeviceMatrix<double>{workspace_.values(), out.rows});
      add_segment_sums(stream(), workspace_.values(), segments, steps.sums);
    });
  });
}

}  // namespace gramscope::detail
