// A GPU's traits, from the figures that its driver reports. The shares of the peaks, the times and
// the solver's workspace were measured on an H100 with CUDA 13.0.
#pragma once

#include "backend/traits.hpp"

namespace gramscope::detail {

/// Starting CUDA, cuBLAS and cuSOLVER. A job that the CPU ends sooner need not look for a GPU.
inline constexpr double kCudaStartSeconds = 0.48;
/// The scratch that a CUDA backend holds from its start, so that no panel loop allocates.
inline constexpr Index kCudaWorkspaceBytes = Index{128} << 20;

struct GpuSpecification {
  int major = 0, minor = 0;  ///< The compute capability.
  int multiprocessors = 0;
  double clock_hertz = 0;
  int float64_slowdown = 1;  ///< Against float32, without tensor cores.
  double peak_bandwidth = 0;
  bool batched_eigh = true;  ///< Its cuSOLVER has `XsyevBatched`.
};

constexpr EighTraits cusolver_traits() {
  constexpr double kMargin = 1.05;
  constexpr SolverWorkspace kWorkspace{.constant = kMargin * 524'288,
                                       .per_row = kMargin * 5'700,
                                       .most_for_rows = kMargin * 1'100'000,
                                       .per_entry = kMargin * 32};
  // The rest of the backend's scratch takes the solver's status for each matrix.
  constexpr double kStatusBytes = 1 << 20;
  return {.values_only = kWorkspace,
          .with_vectors = kWorkspace,
          .banded = {},
          .largest_order = 65'536,
          .held_bytes = kCudaWorkspaceBytes - kStatusBytes,
          // 2³¹ doubles, which fits the ceilings that users of JAX and PyTorch report.
          .most_batch_bytes = 8 * 0x1p31};
}

constexpr Traits gpu_traits(const GpuSpecification& gpu) {
  constexpr int kAmpere = 8, kHopper = 9;
  // Earlier tensor cores have no bfloat16, and truncate more than our bounds allow for.
  const bool tensor_cores = gpu.major >= kAmpere;
  // Tensor cores make up for the factor of 2.
  const bool full_rate_float64 = tensor_cores && gpu.float64_slowdown <= 2;
  const bool is_a100 = gpu.major == kAmpere && gpu.minor == 0;
  const bool for_data_centres = gpu.major == kHopper || gpu.major == kHopper + 1;

  // Operations of one multiprocessor in one cycle.
  const double float32_width = gpu.major < kAmpere || is_a100 ? 128 : 256;
  const double half_width = for_data_centres ? 4096 : is_a100 ? 2048 : 512;
  const double cycles = gpu.multiprocessors * gpu.clock_hertz;
  const double float32_rate = 0.76 * float32_width * cycles;
  return {.ideal_panel_bytes = Index{1} << 30,
          .bfloat16_products = tensor_cores,
          .tensor_cores = tensor_cores,
          .full_rate_float64 = full_rate_float64,
          .asynchronous = true,
          .largest_batched_eigh = gpu.batched_eigh ? 1024 : 0,
          .eigh = cusolver_traits(),
          .float64_rate = full_rate_float64 ? float32_rate : float32_rate / gpu.float64_slowdown,
          .float32_rate = float32_rate,
          .half_rate = tensor_cores ? 0.7 * half_width * cycles : float32_rate,
          .normals_rate = float32_rate / 110,
          .memory_bandwidth = 0.86 * gpu.peak_bandwidth,
          // Sixteen lanes of the PCI Express of the card's day.
          .transfer_bandwidth = gpu.major >= kHopper ? 55e9
                                : tensor_cores       ? 25e9
                                                     : 12e9,
          .start_seconds = kCudaStartSeconds,
          .wait_seconds = 9e-6};
}

}  // namespace gramscope::detail
