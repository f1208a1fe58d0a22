// The two passes of prewhitening. Traffic: each reads the panel once, and the filter writes it.
#include "backend.cuh"
#include "launch.cuh"

namespace gramscope::detail {
namespace {

/// Sums are taken from the first row, which makes a constant column exactly zero and keeps an
/// offset from cancelling.
template <class T>
__global__ void __launch_bounds__(ColumnChunks::kMostThreads)
    moments_kernel(Index rows, Index cols, Index chunk_length, Plane<const T> panel,
                   Plane<double> moments) {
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

constexpr Index kRowsEach = 8;

/// A thread filters a few rows of a column, so that few entries are read twice.
template <class In, class Out>
struct Filter {
  Plane<const In> panel;
  const double* means;
  Whitening whitening;
  Plane<Out> out;
  Index rows;

  __device__ void operator()(Index group, Index col) const {
    const Index begin = group * kRowsEach;
    const double mean = means[col];
    const double trend = whitening.trend(panel(0, col) - mean, panel(rows - 1, col) - mean, rows);
    // All loads come first: the compiler cannot move one past a store that might alias it.
    double centred[kRowsEach + 1];
#pragma unroll
    for (Index at = 0; at <= kRowsEach; ++at) {
      const Index row = begin + at - 1;
      centred[at] = row >= 0 && row < rows ? panel(row, col) - mean : 0;
    }
#pragma unroll
    for (Index at = 0; at < kRowsEach; ++at) {
      const Index row = begin + at;
      if (row >= rows) break;
      out(row, col) = Out(row == 0 ? whitening.first_row(centred[1], trend)
                                   : whitening.later_row(centred[at + 1], centred[at], trend));
    }
  }
};

}  // namespace

void CudaBackend::column_moments(ConstMatrixView panel, MatrixView moments) {
  const ProfileRange range("column moments");
  const ColumnChunks chunks(panel.rows, panel.cols);
  with_wide_type(panel.type, [&]<class T>(T) {
    launch(stream(), moments_kernel<T>, chunks.grid, panel.rows, panel.cols, chunks.length,
           plane_of<T>(panel), plane_of<double>(moments));
  });
}

void CudaBackend::whiten(ConstMatrixView panel, const double* means, Whitening whitening,
                         MatrixView out) {
  const ProfileRange range("whiten");
  with_wide_type(panel.type, [&]<class In>(In) {
    with_type(out.type, [&]<class Out>(Out) {
      for_each_entry(
          stream(), ceil_div(out.rows, kRowsEach), out.cols,
          Filter<In, Out>{plane_of<In>(panel), means, whitening, plane_of<Out>(out), out.rows});
    });
  });
}

}  // namespace gramscope::detail
