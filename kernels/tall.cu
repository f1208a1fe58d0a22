// Passes over blocks of more rows than columns. Traffic: the transposition reads the block once and
// writes it in float64. The projection reads it once for every ten directions.
#include "backend.cuh"
#include "math/score_sums.hpp"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

/// A tile of shared memory keeps both sides coalesced; its extra column avoids bank conflicts.
template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    centre_and_transpose_kernel(Index rows, Index cols, DeviceMatrix<const T> panel,
                                const double* means, DeviceMatrix<double> out) {
  __shared__ double tile[kWarp][kWarp + 1];
  const Index first_col = Index{blockIdx.x} * kWarp;
  const Index first_row = block_row() * kWarp;
  const Index own_col = first_col + threadIdx.x;
  const double mean = own_col < cols ? means[own_col] : 0;
#pragma unroll
  for (unsigned step = 0; step < kWarp; step += kBlockWarps) {
    const unsigned at = step + threadIdx.y;
    const bool inside = first_row + at < rows && own_col < cols;
    tile[at][threadIdx.x] = (inside ? panel(first_row + at, own_col) : T{}) - mean;
  }
  __syncthreads();
  const Index own_row = first_row + threadIdx.x;
#pragma unroll
  for (unsigned step = 0; step < kWarp; step += kBlockWarps) {
    const unsigned at = step + threadIdx.y;
    if (own_row < rows && first_col + at < cols)
      out(first_col + at, own_row) = tile[threadIdx.x][at];
  }
}

// A warp takes a few rows and directions at once, so that each load serves several products and all
// sums stay in registers.
constexpr int kProjectedRows = 4;
constexpr int kProjectedDirections = 10;
constexpr int kProjectingWarps = 4;

template <class T>
struct RowProjection {
  DeviceMatrix<const T> panel;
  Index rows, cols;
  const double* means;
  DeviceMatrix<const double> directions;
  int count;  ///< Of the directions, at most `kProjectedDirections`.
  DeviceMatrix<double> scores;
  double* plane_distances;  ///< Null unless these directions are the first.
};

template <class T>
__global__ void __launch_bounds__(kProjectingWarps* kWarp, 2)
    project_rows_kernel(RowProjection<T> task) {
  const Index first = (Index{blockIdx.x} * kProjectingWarps + threadIdx.y) * kProjectedRows;
  if (first >= task.rows) return;
  // Rows past the end repeat the last, and are not stored.
  const T* entries[kProjectedRows];
#pragma unroll
  for (int at = 0; at < kProjectedRows; ++at)
    entries[at] = &task.panel(std::min(first + at, task.rows - 1), 0);

  double sums[kProjectedRows][kProjectedDirections] = {};
  double squares[kProjectedRows] = {};
#pragma unroll 2
  for (Index col = threadIdx.x; col < task.cols; col += kWarp) {
    const double mean = task.means[col];
    double centred[kProjectedRows];
#pragma unroll
    for (int at = 0; at < kProjectedRows; ++at) {
      centred[at] = entries[at][col] - mean;
      squares[at] += centred[at] * centred[at];
    }
#pragma unroll
    for (int k = 0; k < kProjectedDirections; ++k) {
      const double weight = k < task.count ? task.directions(k, col) : 0;
#pragma unroll
      for (int at = 0; at < kProjectedRows; ++at) sums[at][k] += centred[at] * weight;
    }
  }

#pragma unroll
  for (int at = 0; at < kProjectedRows; ++at) {
    const bool stores = threadIdx.x == 0 && first + at < task.rows;
#pragma unroll
    for (int k = 0; k < kProjectedDirections; ++k) {
      if (k >= task.count) continue;
      sums[at][k] = warp_sum(sums[at][k]);
      if (stores) task.scores(first + at, k) = sums[at][k];
    }
    if (task.plane_distances == nullptr) continue;
    const double squared_norm = warp_sum(squares[at]);
    if (stores)
      task.plane_distances[first + at] = plane_distance(squared_norm, sums[at][0], sums[at][1]);
  }
}

}  // namespace

void CudaBackend::centre_and_transpose(ConstMatrixView panel, const double* means, MatrixView out) {
  const ProfileRange range("centre and transpose");
  with_wide_type(panel.type, [&]<class T>(T) {
    launch(stream(), centre_and_transpose_kernel<T>,
           {ceil_div(panel.cols, kWarp), ceil_div(panel.rows, kWarp), kWarp, kBlockWarps},
           panel.rows, panel.cols, device_matrix<T>(panel), means, device_matrix<double>(out));
  });
}

void CudaBackend::project_rows(ConstMatrixView panel, const double* means,
                               ConstMatrixView directions, MatrixView scores,
                               double* plane_distances) {
  const ProfileRange range("project rows");
  const Grid grid{ceil_div(panel.rows, Index{kProjectingWarps} * kProjectedRows), 1, kWarp,
                  kProjectingWarps};
  with_wide_type(panel.type, [&]<class T>(T) {
    for (Index first = 0; first < directions.rows; first += kProjectedDirections) {
      const Index count = std::min<Index>(kProjectedDirections, directions.rows - first);
      launch(stream(), project_rows_kernel<T>, grid,
             RowProjection<T>{device_matrix<T>(panel), panel.rows, panel.cols, means,
                              device_matrix<double>(rows_of(directions, first, count)),
                              static_cast<int>(count),
                              device_matrix<double>(cols_of(scores, first, count)),
                              first == 0 ? plane_distances : nullptr});
    }
  });
}

void CudaBackend::score_sums(ConstMatrixView scores, Index length, MatrixView sums) {
  for_each_entry(stream(), ceil_div(scores.rows, length), scores.cols,
                 ScoreSegments{scores.row<double>(0), scores.rows, scores.stride, length,
                               sums.row<double>(0), sums.stride});
}

}  // namespace gramscope::detail
