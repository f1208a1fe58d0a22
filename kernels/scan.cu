// Recurrences down the columns: cumulative sums, AR(1) filters and momentum.
//
// The recurrence is linear, so each chunk of rows first finds where it would end from rest. These
// ends are composed in a fixed order into each chunk's true start, and the chunk runs again. A walk
// draws its noise twice for that, and so touches memory only to write the result.
#include "backend.cuh"
#include "noise.cuh"

namespace gramscope::detail {
namespace {

struct Pushes {
  double values[kNormalsPerDraw];
};

struct ForcedNoise {
  Normals normals;
  Forcing forcing;
  Index first_step;

  __device__ Pushes operator()(Index row, Index col, Index /*rows*/) const {
    const float4 drawn = normals(row / kNormalsPerDraw, col);
    Pushes pushes;
#pragma unroll
    for (int lane = 0; lane < kNormalsPerDraw; ++lane) {
      pushes.values[lane] =
          forcing.gain(first_step + row + lane) * lane_of(drawn, lane) + forcing.drift;
    }
    return pushes;
  }
};

struct StoredPushes {
  Plane<double> matrix;

  __device__ Pushes operator()(Index row, Index col, Index rows) const {
    Pushes pushes;
#pragma unroll
    for (int lane = 0; lane < kNormalsPerDraw; ++lane) {
      pushes.values[lane] = row + lane < rows ? matrix(row + lane, col) : 0;
    }
    return pushes;
  }
};

template <class Source, class Out>
struct Scan {
  Source source;
  Recurrence recurrence;
  Plane<double> phases;  ///< Null for a start from rest.
  Plane<Out> out;

  template <bool Write>
  __device__ Phase run(Phase phase, Index begin, Index end, Index col) const {
    for (Index row = begin; row < end; row += kNormalsPerDraw) {
      const Pushes pushes = source(row, col, end);
#pragma unroll
      for (int lane = 0; lane < kNormalsPerDraw; ++lane) {
        if (row + lane < end) {
          phase = recurrence.step(phase, pushes.values[lane]);
          if (Write) out(row + lane, col) = static_cast<Out>(phase.position);
        }
      }
    }
    return phase;
  }
};

template <class Source, class Out>
__global__ void __launch_bounds__(ColumnChunks::kMostThreads)
    scan_kernel(Index rows, Index cols, Index chunk_length, Scan<Source, Out> scan) {
  __shared__ double end_positions[ColumnChunks::kMostThreads];
  __shared__ double end_velocities[ColumnChunks::kMostThreads];
  const Index col = thread_col();
  const Index begin = threadIdx.y * chunk_length;
  const Index end = std::min(rows, begin + chunk_length);
  const bool active = col < cols && begin < rows;

  Phase phase;
  if (active && scan.phases.data != nullptr) phase = {scan.phases(0, col), scan.phases(1, col)};
  if (active && end < rows) {
    const Phase from_rest = scan.template run<false>({}, begin, end, col);
    end_positions[threadIdx.y * blockDim.x + threadIdx.x] = from_rest.position;
    end_velocities[threadIdx.y * blockDim.x + threadIdx.x] = from_rest.velocity;
  }
  __syncthreads();
  if (!active) return;

  const Transition across = transition_over(scan.recurrence, threadIdx.y > 0 ? chunk_length : 0);
  for (unsigned chunk = 0; chunk < threadIdx.y; ++chunk) {
    phase = across(phase);
    phase.position += end_positions[chunk * blockDim.x + threadIdx.x];
    phase.velocity += end_velocities[chunk * blockDim.x + threadIdx.x];
  }
  phase = scan.template run<true>(phase, begin, end, col);
  if (end == rows && scan.phases.data != nullptr) {
    scan.phases(0, col) = phase.position;
    scan.phases(1, col) = phase.velocity;
  }
}

template <class Source, class Out>
void launch_scan(cudaStream_t stream, Index rows, Index cols, const Scan<Source, Out>& scan) {
  const ColumnChunks chunks(rows, cols);
  launch(stream, scan_kernel<Source, Out>, chunks.grid, rows, cols, chunks.length, scan);
}

}  // namespace

void CudaBackend::walk(const NoiseBlock& block, Recurrence recurrence, Forcing forcing,
                       MatrixView phases, MatrixView out) {
  const ProfileRange range("walk");
  const ForcedNoise source{Normals(block), forcing, block.first_row};
  with_wide_type(out.type, [&]<class T>(T) {
    launch_scan<ForcedNoise, T>(stream(), out.rows, out.cols,
                                {source, recurrence, plane_of<double>(phases), plane_of<T>(out)});
  });
}

void CudaBackend::scan(Recurrence recurrence, MatrixView matrix) {
  const ProfileRange range("scan");
  const Plane<double> entries = plane_of<double>(matrix);
  launch_scan<StoredPushes, double>(stream(), matrix.rows, matrix.cols,
                                    {{entries}, recurrence, {nullptr, 0}, entries});
}

}  // namespace gramscope::detail
