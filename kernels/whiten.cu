// The two passes of prewhitening. Traffic: each reads the panel once, and the filter writes it.
// One would not do, since the filter depends on sums over the whole panel.
#include "backend.cuh"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

/// Sums are taken from the first row, which makes a constant column exactly zero and keeps an
/// offset from cancelling.
template <class T>
__global__ void __launch_bounds__(ColumnChunks::kMostThreads)
    moments_kernel(Index rows, Index cols, Index chunk_length, DeviceMatrix<const T> panel,
                   DeviceMatrix<double> moments) {
  __shared__ double parts[kColumnMoments][ColumnChunks::kMostThreads];
  __shared__ std::uint64_t part_bits[ColumnChunks::kMostThreads];
  const Index col = thread_col();
  const Index begin = threadIdx.y * chunk_length;
  const Index end = std::min(rows, begin + chunk_length);
  double origin = 0, sum = 0, squares = 0, motion = 0, binades = 0;
  std::uint64_t used_bits = 0;
  if (col < cols && begin < rows) {
    origin = panel(0, col);
    double previous = begin == 0 ? 0 : panel(begin - 1, col) - origin;
#pragma unroll 4
    for (Index row = begin; row < end; ++row) {
      const double stored = panel(row, col);
      used_bits |= bits_as<std::uint64_t>(stored);
      binades += squared_binade(stored);
      const double value = stored - origin;
      sum += value;
      squares += value * value;
      motion += (value - previous) * (value - previous);
      previous = value;
    }
  }
  const unsigned slot = threadIdx.y * blockDim.x + threadIdx.x;
  parts[kMean][slot] = sum;
  parts[kVariance][slot] = squares;
  parts[kMotion][slot] = motion;
  parts[kRounding][slot] = binades;
  part_bits[slot] = used_bits;
  __syncthreads();
  if (col >= cols || threadIdx.y > 0) return;

  for (unsigned chunk = 1; chunk < blockDim.y; ++chunk) {
    sum += parts[kMean][chunk * blockDim.x + slot];
    squares += parts[kVariance][chunk * blockDim.x + slot];
    motion += parts[kMotion][chunk * blockDim.x + slot];
    binades += parts[kRounding][chunk * blockDim.x + slot];
    used_bits |= part_bits[chunk * blockDim.x + slot];
  }
  const double mean = sum / static_cast<double>(rows);
  moments(kMean, col) = origin + mean;
  moments(kVariance, col) = squares - sum * mean;
  moments(kMotion, col) = motion;
  moments(kRounding, col) = rounding_weight(used_bits, binades, motion);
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
  const ColumnChunks chunks(panel.rows, panel.cols);
  with_wide_type(panel.type, [&]<class T>(T) {
    launch(stream(), moments_kernel<T>, chunks.grid, panel.rows, panel.cols, chunks.length,
           device_matrix<T>(panel), device_matrix<double>(moments));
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
