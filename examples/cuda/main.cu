// Feeds the engine panels that a kernel of one's own has changed, on one's own stream and memory.
#include <cuda_runtime.h>

#include <cmath>
#include <gramscope/gramscope.hpp>
#include <iostream>

namespace {

using gramscope::Index;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

/// Turns Gaussian steps into those of sign descent.
__global__ void take_signs(float* steps, Index cols, Index stride) {
  const Index col = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (col < cols) steps[blockIdx.y * stride + col] = copysignf(1, steps[blockIdx.y * stride + col]);
}

void* allocate(std::size_t bytes, void* stream) {
  void* memory = nullptr;
  const cudaError_t status = cudaMallocAsync(&memory, bytes, static_cast<cudaStream_t>(stream));
  return status == cudaSuccess ? memory : nullptr;
}

void release(void* memory, std::size_t /*bytes*/, void* stream) {
  cudaFreeAsync(memory, static_cast<cudaStream_t>(stream));
}

template <class T>
gramscope::MatrixView device_matrix(Index rows, Index cols, Index stride, cudaStream_t stream) {
  auto* data = static_cast<T*>(allocate(rows * stride * sizeof(T), stream));
  return gramscope::view_of(data, rows, cols, stride, gramscope::MemorySpace::device);
}

double first_share(cudaStream_t stream) {
  constexpr Index kSteps = 64;
  constexpr Index kWidth = 1000;
  gramscope::Context context(
      {.device = "cuda", .stream = stream, .allocator = {allocate, release}});
  const gramscope::MatrixView panel = device_matrix<float>(kSteps, kWidth, 1024, stream);
  const gramscope::MatrixView gram = device_matrix<double>(kSteps, kSteps, kSteps, stream);

  cudaLaunchConfig_t launch{};
  launch.gridDim = dim3(4, kSteps);
  launch.blockDim = dim3(256);
  launch.stream = stream;
  gramscope::GramAccumulator sum(context, kSteps);
  for (Index first = 0; first < 8 * kWidth; first += kWidth) {
    gramscope::fill_noise(context, panel, {.first_col = first});
    check(cudaLaunchKernelEx(&launch, take_signs, panel.row<float>(0), panel.cols, panel.stride));
    gramscope::scan(context, panel);
    sum.add(panel);
  }
  sum.finish(gram);
  const std::vector<double> values = gramscope::eigenpairs(context, gram, {});
  check(cudaFreeAsync(panel.data, stream));
  check(cudaFreeAsync(gram.data, stream));

  double total = 0;
  for (const double value : values) total += value;
  return values[0] / total;
}

}  // namespace

int main() try {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  std::cout << "First share: " << first_share(stream) << " of the variance\n";
  check(cudaStreamDestroy(stream));
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
