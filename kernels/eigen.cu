// The dense symmetric eigenproblem, by cuSOLVER, and the small factor of Cholesky QR.
#include <algorithm>

#include "backend.cuh"
#include "launch.cuh"
#include "math/inverse_cholesky.hpp"

namespace gramscope::detail {
namespace {

cusolverEigMode_t mode_for(Index vectors) {
  return vectors > 0 ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
}

/// cuSOLVER's columns, in ascending order, are our rows.
struct TakeLastRows {
  DeviceMatrix<double> all;
  Index order, count;
  DeviceMatrix<double> out;
  __device__ void operator()(Index row, Index col) const {
    out(row, col) = all((row / count + 1) * order - 1 - row % count, col);
  }
};

constexpr int kCholeskyThreads = 1024;

struct ThreadBlock {
  int row, col, rows, cols;
  __device__ void sync() const { __syncthreads(); }
};

/// One block. Each step waits for the one before, so a small matrix is moved to shared memory.
__global__ void __launch_bounds__(kCholeskyThreads)
    inverse_cholesky_kernel(DeviceMatrix<double> gram, int order, double* scratch) {
  constexpr int kLargestShared = 64;
  __shared__ double shared[(kLargestShared + 1) * kLargestShared];
  const ThreadBlock block{static_cast<int>(threadIdx.y), static_cast<int>(threadIdx.x),
                          static_cast<int>(blockDim.y), static_cast<int>(blockDim.x)};
  if (order > kLargestShared)
    return invert_cholesky_factor(block, gram.data, order, static_cast<int>(gram.stride), scratch);
  for (int i = block.row; i < order; i += block.rows) {
    for (int j = block.col; j < order; j += block.cols) shared[i * order + j] = gram(i, j);
  }
  block.sync();
  invert_cholesky_factor(block, shared, order, order, shared + order * order);
  for (int i = block.row; i < order; i += block.rows) {
    for (int j = block.col; j < order; j += block.cols) gram(i, j) = shared[i * order + j];
  }
}

/// Calls `single`, or for a batch `batched` with its size as one more argument.
template <class Single, class Batched, class... Arguments>
cusolverStatus_t call_solver(Index batch, Single single, Batched batched, Arguments... arguments) {
  if constexpr (!std::is_null_pointer_v<Batched>) {
    if (batch > 1) return batched(arguments..., batch);
  }
  return single(arguments...);
}

#if GRAMSCOPE_HAS_BATCHED_EIGH
constexpr auto kSizeBatch = cusolverDnXsyevBatched_bufferSize;
constexpr auto kSolveBatch = cusolverDnXsyevBatched;
#else
constexpr std::nullptr_t kSizeBatch = nullptr, kSolveBatch = nullptr;
#endif

}  // namespace

cusolverDnHandle_t CudaBackend::solver() {
  Handles& handles = *handles_;
  if (handles.solver == nullptr) check(cusolverDnCreate(&handles.solver), "start cuSOLVER");
  if (handles.solver_parameters == nullptr) {
    check(cusolverDnCreateParams(&handles.solver_parameters), "start cuSOLVER");
  }
  check(cusolverDnSetStream(handles.solver, stream()), "set cuSOLVER's stream");
  return handles.solver;
}

CudaBackend::SolverBytes CudaBackend::solver_bytes(Index order, Index batch,
                                                   cusolverEigMode_t mode) {
  SolverBytes bytes;
  cusolverDnHandle_t handle = solver();
  // The query reads sizes only, so any device pointer stands in for the matrix and the values.
  const cusolverStatus_t status = call_solver(
      batch, cusolverDnXsyevd_bufferSize, kSizeBatch, handle, handles_->solver_parameters, mode,
      CUBLAS_FILL_MODE_LOWER, order, CUDA_R_64F, workspace_.data, order, CUDA_R_64F,
      workspace_.data, CUDA_R_64F, &bytes.device, &bytes.host);
  if (status == CUSOLVER_STATUS_INVALID_VALUE) {
    throw Error(
        ErrorKind::too_large,
        "cuSOLVER's dense eigensolver does not take a matrix of order " + std::to_string(order));
  }
  check(status, "size the eigensolver's workspace");
  return bytes;
}

Index CudaBackend::eigh_bytes(Index order, Index vectors, Index batch) {
  return 8 * batch * order * (order + 1) +
         static_cast<Index>(solver_bytes(order, batch, mode_for(vectors)).device);
}

std::vector<double> CudaBackend::eigh(ConstMatrixView symmetric, MatrixView vectors,
                                      const ProgressCallback& /*poll*/) {
  const ProfileRange range("eigh");
  const Index order = symmetric.cols;
  const Index batch = symmetric.rows / order;
  const cusolverEigMode_t mode = mode_for(vectors.rows);
  const SolverBytes bytes = solver_bytes(order, batch, mode);
  const Array matrix = upload(*this, symmetric);
  const Array values(*this, batch, order);
  const Array device_work(*this, 1, ceil_div(static_cast<Index>(bytes.device), 8));
  std::vector<char> host_work(bytes.host);
  auto* device_info = static_cast<int*>(workspace_.data);
  check(call_solver(batch, cusolverDnXsyevd, kSolveBatch, solver(), handles_->solver_parameters,
                    mode, CUBLAS_FILL_MODE_LOWER, order, CUDA_R_64F, matrix.data, order, CUDA_R_64F,
                    values.data, CUDA_R_64F, device_work.data, bytes.device, host_work.data(),
                    bytes.host, device_info),
        "solve the eigenproblem");
  std::vector<int> infos(batch);
  check(cudaMemcpyAsync(infos.data(), device_info, batch * sizeof(int), cudaMemcpyDeviceToHost,
                        stream()),
        "copy");
  runtime_.synchronize();
  for (const int info : infos) {
    if (info != 0) fail_on_gpu(false, "solve the eigenproblem", "info is " + std::to_string(info));
  }

  for_each_entry(stream(), vectors.rows, order,
                 TakeLastRows{device_matrix<double>(matrix), order, vectors.rows / batch,
                              device_matrix<double>(vectors)});
  std::vector<double> descending = download_values(*this, values);
  for (auto first = descending.begin(); first != descending.end(); first += order)
    std::reverse(first, first + order);
  return descending;
}

void CudaBackend::inverse_cholesky(MatrixView gram) {
  const int height = gram.rows > kWarp ? kCholeskyThreads / kWarp : kBlockWarps;
  launch(stream(), inverse_cholesky_kernel, {1, 1, kWarp, height}, device_matrix<double>(gram),
         static_cast<int>(gram.rows), workspace_.values());
}

}  // namespace gramscope::detail
