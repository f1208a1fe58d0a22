// Checked statuses, and owners for the handles of CUDA and its handles.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cusolverDn.h>
#include <nvtx3/nvToolsExt.h>

#include <memory>
#include <string>
#include <type_traits>

#include "gramscope/error.hpp"

namespace gramscope::detail {

[[noreturn]] inline void fail_on_gpu(bool out_of_memory, const char* action,
                                     const std::string& reason) {
  throw Error(out_of_memory ? ErrorKind::too_large : ErrorKind::failed,
              std::string("CUDA could not ") + action + ": " + reason);
}

/// `action` completes "CUDA could not".
inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  // Cleared, so that a later launch, the caller's too, does not report it again.
  static_cast<void>(cudaGetLastError());
  fail_on_gpu(status == cudaErrorMemoryAllocation, action, cudaGetErrorString(status));
}

inline void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail_on_gpu(status == CUBLAS_STATUS_ALLOC_FAILED, action, cublasGetStatusString(status));
}

inline void check(cusolverStatus_t status, const char* action) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  fail_on_gpu(status == CUSOLVER_STATUS_ALLOC_FAILED, action,
              "cuSOLVER status " + std::to_string(status));
}

/// A destructor cannot report a status. A fault of the device shows in the next checked call.
template <auto Destroy>
struct Destroyer {
  template <class Handle>
  void operator()(Handle handle) const {
    static_cast<void>(Destroy(handle));
  }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using CudaStream = Owned<cudaStream_t, cudaStreamDestroy>;
using CudaEvent = Owned<cudaEvent_t, cudaEventDestroy>;

inline CudaStream create_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return CudaStream(stream);
}

inline CudaEvent create_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return CudaEvent(event);
}

/// Names a span of time in Nsight Systems.
class ProfileRange {
 public:
  explicit ProfileRange(const char* name) { nvtxRangePushA(name); }
  ProfileRange(const ProfileRange&) = delete;
  ProfileRange& operator=(const ProfileRange&) = delete;
  ~ProfileRange() { nvtxRangePop(); }
};

}  // namespace gramscope::detail
