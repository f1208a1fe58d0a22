// Which GPU is current, and what each can do.
#pragma once

#include <cuda.h>

#include "backend/backend.hpp"
#include "backend/gpu_traits.hpp"
#include "errors.cuh"

namespace gramscope::detail {

/// What does not change about a GPU. It is asked once, and lasts as long as the process.
struct Device {
  int ordinal = 0;
  std::string name;
  Traits traits;
  /// Our own, which keeps its memory. Null on a GPU without pools.
  cudaMemPool_t pool = nullptr;
};

/// Creates no context.
Traits device_traits(int ordinal);

/// The GPU must be current.
const Device& open_device(int ordinal);

/// Gives the idle memory of every pool back to the driver.
void trim_pools();

/// The calling thread's GPU, or 0 if it has none.
int current_device();

/// Makes a GPU current while it lives. It then puts back the driver's context, which may be none,
/// and not a device number: `cudaSetDevice` would create a context on a GPU that nobody chose.
class DeviceGuard {
 public:
  explicit DeviceGuard(int ordinal, bool restore = true) noexcept;
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

  /// For callers that may throw.
  cudaError_t status() const { return status_; }

 private:
  CUcontext before_ = nullptr;
  bool restore_;
  cudaError_t status_;
};

}  // namespace gramscope::detail
