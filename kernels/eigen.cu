// The dense symmetric eigenproblem, by cuSOLVER.
#include <algorithm>

#include "backend.cuh"
#include "launch.cuh"

namespace gramscope::detail {
namespace {

cusolverEigMode_t mode_for(Index vectors) {
  return vectors > 0 ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
}

/// cuSOLVER's columns, in ascending order, are our rows.
struct TakeLastRows {
  Plane<double> all;
  Index order;
  Plane<double> out;
  __device__ void operator()(Index row, Index col) const {
    out(row, col) = all(order - 1 - row, col);
  }
};

}  // namespace

cusolverDnHandle_t CudaBackend::solver() {
  Libraries& libraries = *resources_->libraries;
  if (libraries.solver == nullptr) check(cusolverDnCreate(&libraries.solver), "start cuSOLVER");
  if (libraries.solver_parameters == nullptr) {
    check(cusolverDnCreateParams(&libraries.solver_parameters), "start cuSOLVER");
  }
  check(cusolverDnSetStream(libraries.solver, stream()), "set cuSOLVER's stream");
  return libraries.solver;
}

CudaBackend::SolverBytes CudaBackend::solver_bytes(Index order, cusolverEigMode_t mode) {
  SolverBytes bytes;
  cusolverDnHandle_t handle = solver();
  // The query reads sizes only, so any device pointer stands in for the matrix and the values.
  const cusolverStatus_t status = cusolverDnXsyevd_bufferSize(
      handle, resources_->libraries->solver_parameters, mode, CUBLAS_FILL_MODE_LOWER, order,
      CUDA_R_64F, workspace_.data, order, CUDA_R_64F, workspace_.data, CUDA_R_64F, &bytes.device,
      &bytes.host);
  if (status == CUSOLVER_STATUS_INVALID_VALUE) {
    throw Error(ErrorKind::too_large,
                "cuSOLVER's dense eigensolver does not take a matrix of order " +
                    std::to_string(order) + "; use --spectrum top, or --device cpu");
  }
  check(status, "size the eigensolver's workspace");
  return bytes;
}

Index CudaBackend::eigh_bytes(Index order, Index vectors) {
  return 8 * order * (order + 1) +
         static_cast<Index>(solver_bytes(order, mode_for(vectors)).device);
}

std::vector<double> CudaBackend::eigh(ConstMatrixView symmetric, MatrixView vectors,
                                      const Poll& /*poll*/) {
  const ProfileRange range("eigh");
  const Index order = symmetric.rows;
  const cusolverEigMode_t mode = mode_for(vectors.rows);
  const SolverBytes bytes = solver_bytes(order, mode);
  const Array matrix = upload(*this, symmetric);
  const Array values(*this, 1, order);
  const Array device_work(*this, 1, ceil_div(static_cast<Index>(bytes.device), 8));
  std::vector<char> host_work(bytes.host);
  auto* device_info = static_cast<int*>(workspace_.data);
  check(cusolverDnXsyevd(solver(), resources_->libraries->solver_parameters, mode,
                         CUBLAS_FILL_MODE_LOWER, order, CUDA_R_64F, matrix.data, order, CUDA_R_64F,
                         values.data, CUDA_R_64F, device_work.data, bytes.device, host_work.data(),
                         bytes.host, device_info),
        "solve the eigenproblem");
  int info = 0;
  check(cudaMemcpyAsync(&info, device_info, sizeof info, cudaMemcpyDeviceToHost, stream()), "copy");
  wait();
  if (info != 0) fail_on_gpu(false, "solve the eigenproblem", "info is " + std::to_string(info));

  for_each_entry(stream(), vectors.rows, order,
                 TakeLastRows{plane_of<double>(matrix), order, plane_of<double>(vectors)});
  std::vector<double> descending = download_values(*this, values);
  std::reverse(descending.begin(), descending.end());
  return descending;
}

}  // namespace gramscope::detail
