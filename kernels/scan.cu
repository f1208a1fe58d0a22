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

struct DrawnNoise {
  NoiseSource noise;

  __device__ Pushes operator()(Index row, Index col, Index /*rows*/) const {
    const float4 drawn = noise(row / kNormalsPerDraw, col);
    return {{drawn.x, drawn.y, drawn.z, drawn.w}};
  }
};

struct StoredPushes {
  DeviceMatrix<const double> matrix;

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
  Recurrence common;
  Forcing forcing;
  Index first_step;
  const double* alphas;
  const double* deviations;
  DeviceMatrix<double> state;  ///< Null for a start from rest.
  DeviceMatrix<Out> out;

  __device__ Recurrence recurrence_of(Index col) const {
    return {alphas != nullptr ? alphas[col] : common.alpha, common.momentum};
  }

  template <bool Write>
  __device__ WalkState run(WalkState current, Index begin, Index end, Index col) const {
    const Recurrence recurrence = recurrence_of(col);
    const double deviation = deviations != nullptr ? deviations[col] : 1;
    for (Index row = begin; row < end; row += kNormalsPerDraw) {
      const Pushes pushes = source(row, col, end);
#pragma unroll
      for (int lane = 0; lane < kNormalsPerDraw; ++lane) {
        if (row + lane < end) {
          const double gain = forcing.gain(first_step + row + lane) * deviation;
          current = recurrence.step(current, gain * pushes.values[lane] + forcing.drift);
          if (Write) out(row + lane, col) = static_cast<Out>(current.position);
        }
      }
    }
    return current;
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

  WalkState current;
  if (active && scan.state.data != nullptr) current = {scan.state(0, col), scan.state(1, col)};
  if (active && end < rows) {
    const WalkState from_rest = scan.template run<false>({}, begin, end, col);
    end_positions[threadIdx.y * blockDim.x + threadIdx.x] = from_rest.position;
    end_velocities[threadIdx.y * blockDim.x + threadIdx.x] = from_rest.velocity;
  }
  __syncthreads();
  if (!active) return;

  const Transition across =
      transition_over(scan.recurrence_of(col), threadIdx.y > 0 ? chunk_length : 0);
  for (unsigned chunk = 0; chunk < threadIdx.y; ++chunk) {
    current = across(current);
    current.position += end_positions[chunk * blockDim.x + threadIdx.x];
    current.velocity += end_velocities[chunk * blockDim.x + threadIdx.x];
  }
  current = scan.template run<true>(current, begin, end, col);
  if (end == rows && scan.state.data != nullptr) {
    scan.state(0, col) = current.position;
    scan.state(1, col) = current.velocity;
  }
}

template <class Out, class Source>
void launch_scan(cudaStream_t stream, const Source& source, const WalkForcing& input,
                 MatrixView state, MatrixView out) {
  const ColumnChunks chunks(out.rows, out.cols);
  launch(stream, scan_kernel<Source, Out>, chunks.grid, out.rows, out.cols, chunks.length,
         Scan<Source, Out>{source, input.recurrence, input.forcing, input.noise.first_row,
                           input.alphas, input.deviations, device_matrix<double>(state),
                           device_matrix<Out>(out)});
}

}  // namespace

void CudaBackend::walk(const WalkForcing& input, MatrixView state, MatrixView out) {
  const ProfileRange range("walk");
  with_wide_type(out.type, [&]<class T>(T) {
    if (input.given.data != nullptr) {
      launch_scan<T>(stream(), StoredPushes{device_matrix<double>(input.given)}, input, state, out);
    } else {
      launch_scan<T>(stream(), DrawnNoise{NoiseSource(input.noise)}, input, state, out);
    }
  });
}

void CudaBackend::scan(Recurrence recurrence, MatrixView matrix) {
  walk({.noise = {}, .recurrence = recurrence, .forcing = {}, .given = matrix}, {}, matrix);
}

}  // namespace gramscope::detail
