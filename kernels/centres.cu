// Points and their nearest centres. Traffic: one read of the points for each set of centres, and
// for the sums one read of the labels for each centre and coordinate, mostly from the cache.
#include "backend.cuh"
#include "math/weighted_draw.hpp"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

struct PointCloud {
  DeviceMatrix<const double> coordinates;
  Index dims, count;

  explicit PointCloud(ConstMatrixView points)
      : coordinates(device_matrix<double>(points)), dims(points.rows), count(points.cols) {}
};

struct CentreSets {
  DeviceMatrix<const double> centres;
  Index each;
  DeviceMatrix<const double> ceilings;
  Index sets_for_ceiling;
};

/// A warp takes every so many points for one set, and writes their cost as one segment's.
__global__ void __launch_bounds__(kBlockThreads)
    nearest_kernel(PointCloud points, CentreSets sets, DeviceMatrix<double> distances,
                   DeviceMatrix<double> labels, DeviceMatrix<double> costs) {
  constexpr int kTogether = 4;
  const Index set = blockIdx.y;
  double cost = 0;
  for (Index point = thread_col(); point < points.count; point += Index{gridDim.x} * blockDim.x) {
    double least = sets.ceilings.data != nullptr ? sets.ceilings(set / sets.sets_for_ceiling, point)
                                                 : std::numeric_limits<double>::infinity();
    Index label = 0;
    for (Index first = 0; first < sets.each; first += kTogether) {
      double squares[kTogether] = {};
      for (Index dim = 0; dim < points.dims; ++dim) {
        const double x = points.coordinates(dim, point);
#pragma unroll
        for (int at = 0; at < kTogether; ++at) {
          if (first + at >= sets.each) continue;
          const double difference = x - sets.centres(set * sets.each + first + at, dim);
          squares[at] += difference * difference;
        }
      }
#pragma unroll
      for (int at = 0; at < kTogether; ++at) {
        if (first + at >= sets.each || squares[at] >= least) continue;
        least = squares[at];
        label = first + at;
      }
    }
    cost += least;
    if (distances.data != nullptr) distances(set, point) = least;
    if (labels.data != nullptr) labels.store(set, point, label);
  }
  cost = warp_sum(cost);
  if (threadIdx.x % kWarp == 0) costs(thread_col() / kWarp, set) = cost;
}

/// A block adds up one coordinate of one centre's points. Beyond the last, it counts them.
__global__ void __launch_bounds__(kBlockThreads)
    cluster_sums_kernel(PointCloud points, DeviceMatrix<const double> labels, Index each,
                        DeviceMatrix<double> sums) {
  __shared__ double warps[kBlockWarps];
  const Index centre = blockIdx.x / (points.dims + 1);
  const Index dim = blockIdx.x % (points.dims + 1);
  const double* const own_labels = &labels(centre / each, 0);
  const auto label = static_cast<double>(centre % each);
  double sum = 0;
#pragma unroll 8
  for (Index point = threadIdx.x; point < points.count; point += kBlockThreads) {
    const double term = dim < points.dims ? points.coordinates(dim, point) : 1;
    sum += own_labels[point] == label ? term : 0;
  }
  sum = warp_sum(sum);
  if (threadIdx.x % kWarp == 0) warps[threadIdx.x / kWarp] = sum;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int warp = 1; warp < kBlockWarps; ++warp) sum += warps[warp];
  sums(centre, dim) = sum;
}

/// A block makes one draw.
__global__ void __launch_bounds__(WeightRuns::kRuns)
    draw_points_kernel(PointCloud points, DeviceMatrix<const double> weights,
                       DeviceMatrix<const double> fractions, DeviceMatrix<double> out) {
  __shared__ double sums[WeightRuns::kRuns];
  const WeightRuns runs{&weights(blockIdx.y, 0), points.count};
  sums[threadIdx.x] = runs.sum(static_cast<int>(threadIdx.x));
  __syncthreads();
  if (threadIdx.x >= points.dims) return;
  const Index point = runs.draw(sums, fractions(blockIdx.y, blockIdx.x));
  for (Index dim = threadIdx.x; dim < points.dims; dim += WeightRuns::kRuns)
    out(Index{blockIdx.y} * gridDim.x + blockIdx.x, dim) = points.coordinates(dim, point);
}

}  // namespace

void CudaBackend::nearest_centres(ConstMatrixView points, ConstMatrixView centres,
                                  const Assignment& out) {
  const ProfileRange range("nearest centres");
  const Index sets = out.costs.cols;
  const Index each = centres.rows / sets;
  const Index blocks = std::min(ceil_div(points.cols, kBlockThreads),
                                ceil_div(4 * kResidentThreads, sets * kBlockThreads));
  launch(stream(), nearest_kernel, {blocks, sets}, PointCloud(points),
         CentreSets{device_matrix<double>(centres), each, device_matrix<double>(out.ceilings),
                    sets / std::max<Index>(out.ceilings.rows, 1)},
         device_matrix<double>(out.distances), device_matrix<double>(out.labels),
         DeviceMatrix<double>{workspace_.values(), sets});
  zero(out.costs);
  add_segment_sums(stream(), workspace_.values(), blocks * kBlockWarps, out.costs);
  launch(stream(), cluster_sums_kernel, {out.sums.rows * out.sums.cols}, PointCloud(points),
         device_matrix<double>(ConstMatrixView(out.labels)), each, device_matrix<double>(out.sums));
}

void CudaBackend::draw_points(ConstMatrixView points, ConstMatrixView weights,
                              ConstMatrixView fractions, MatrixView out) {
  launch(stream(), draw_points_kernel, {fractions.cols, fractions.rows, WeightRuns::kRuns},
         PointCloud(points), device_matrix<double>(weights), device_matrix<double>(fractions),
         device_matrix<double>(out));
}

}  // namespace gramscope::detail
