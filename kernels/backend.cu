#include "backend.cuh"

namespace gramscope::detail {

CudaBackend::CudaBackend(int device, const ContextOptions& options) : runtime_(device, options) {
  const RuntimeGuard entered(runtime_);
  try {
    handles_ = acquire_handles(device);
    if (blas() == nullptr) check(cublasCreate(&handles_->blas), "start cuBLAS");
    check(cublasSetStream(blas(), stream()), "set cuBLAS's stream");
    workspace_ = Array(runtime_, 1, kCudaWorkspaceBytes / 8);
    // A GPU that this build has no code for fails here, while "auto" can still take the CPU.
    const MatrixView entry = cols_of(workspace_, 0, 1);
    zero(entry);
    hadamard(entry, entry);
    runtime_.synchronize();
  } catch (...) {
    close();
    throw;
  }
}

CudaBackend::~CudaBackend() {
  const DeviceGuard current = runtime_.guard();
  close();
}

void CudaBackend::close() noexcept {
  workspace_ = {};
  // The handles' next user must not meet our work.
  static_cast<void>(cudaStreamSynchronize(stream()));
  handles_.reset();
}

}  // namespace gramscope::detail
