// The program uploads 1, 2, …, 64, reverses them through shared memory, adds up the first warp's
// values by shuffles, and has cuBLAS take the outer product of the first two.
#include "planted_faults.hpp"

#include <cublas_v2.h>

#include <numeric>
#include <vector>

namespace emulator {
namespace {

constexpr unsigned kCount = 64;
constexpr std::size_t kBytes = kCount * sizeof(double);

__global__ void reverse_and_sum(Planted fault, const double* in, double* out) {
  __shared__ double staged[kCount];
  const unsigned thread = threadIdx.x;
  if (fault != Planted::unwritten_shared_memory || thread != 0) staged[thread] = in[thread];
  if (fault == Planted::divergent_barrier && thread == 5) return;
  if (fault != Planted::missing_barrier) __syncthreads();
  double value = staged[kCount - 1 - thread];
  out[thread] = value;
  if (fault == Planted::write_past_the_end) out[thread + 6] = value;
  if (fault == Planted::read_far_past_the_end) value = in[thread + kCount];
  if (thread >= (fault == Planted::shuffle_without_a_lane ? 31 : 32)) return;
  for (unsigned distance = 16; distance > 0; distance /= 2) {
    value += __shfl_down_sync(0xFFFFFFFFU, value, distance);
  }
  if (thread == 0) out[kCount] = value;
}

}  // namespace

bool run_with(Planted fault) {
  std::vector<double> input(kCount);
  std::vector<double> output(kCount + 5);
  std::iota(input.begin(), input.end(), 1.0);
  cudaStream_t copies = nullptr;
  cudaStream_t compute = nullptr;
  cudaEvent_t copied = nullptr;
  cublasHandle_t blas = nullptr;
  double* in = nullptr;
  double* out = nullptr;
  cudaStreamCreateWithFlags(&copies, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&compute, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&copied, cudaEventDisableTiming);
  cublasCreate(&blas);
  cublasSetStream(blas, compute);
  cudaMalloc(&in, kBytes);
  cudaMalloc(&out, output.size() * sizeof(double));

  if (fault == Planted::wrong_device) cudaSetDevice(1);
  cudaMemcpyAsync(
      in, input.data(), fault == Planted::unwritten_device_memory ? kBytes - 8 : kBytes,
      fault == Planted::wrong_copy_direction ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice,
      copies);
  cudaEventRecord(copied, copies);
  if (fault != Planted::missing_event_wait) cudaStreamWaitEvent(compute, copied, 0);
  if (fault == Planted::use_after_free) cudaFreeAsync(in, compute);

  cudaLaunchConfig_t config{};
  config.gridDim = 1;
  config.blockDim = fault == Planted::oversized_block ? 2048 : kCount;
  config.stream = compute;
  const cudaError_t launched =
      cudaLaunchKernelEx(&config, reverse_and_sum, fault,
                         fault == Planted::host_pointer_argument ? input.data() : in, out);
  const double one = 1;
  const double zero = 0;
  cublasDsyrk_64(blas,
                 fault == Planted::wrong_triangle ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER,
                 CUBLAS_OP_N, 2, 1, &one, out, 2, &zero, out + kCount + 1, 2);
  cudaMemcpyAsync(output.data(), out, output.size() * sizeof(double), cudaMemcpyDeviceToHost,
                  compute);
  if (fault != Planted::missing_synchronisation) cudaStreamSynchronize(compute);
  if (fault == Planted::host_reads_device_memory) output[0] = out[0];

  const bool right = launched == cudaSuccess &&
                     std::equal(input.rbegin(), input.rend(), output.begin()) &&
                     output[kCount] == 16 * (33 + 64) && output[kCount + 2] == 64 * 63;
  cudaFree(in);
  cudaFree(out);
  cublasDestroy(blas);
  cudaEventDestroy(copied);
  cudaStreamDestroy(copies);
  cudaStreamDestroy(compute);
  return right;
}

}  // namespace emulator
