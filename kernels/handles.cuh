// The handles of cuBLAS and cuSOLVER. Destroying one synchronises the device, so they are kept for
// the next backend instead.
#pragma once

#include "errors.cuh"

namespace gramscope::detail {

struct Handles {
  int device = 0;
  cublasHandle_t blas = nullptr;
  cusolverDnHandle_t solver = nullptr;
  cusolverDnParams_t solver_parameters = nullptr;
};

/// Their work must have finished.
void release_handles(Handles* handles) noexcept;

struct ReleaseHandles {
  void operator()(Handles* handles) const { release_handles(handles); }
};
using PooledHandles = std::unique_ptr<Handles, ReleaseHandles>;

/// Handles that nobody else uses. Those that are null are the caller's to make.
PooledHandles acquire_handles(int device);

}  // namespace gramscope::detail
