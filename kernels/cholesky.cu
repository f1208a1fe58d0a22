// The Cholesky factorisation by cuSOLVER, and its solves by cuBLAS. Row-major upper is column-major
// lower, which is reported to be the faster of cuSOLVER's two.
#include "backend.cuh"
#include "launch.cuh"

namespace gramscope::detail {

bool CudaBackend::cholesky(MatrixView symmetric) {
  const ProfileRange range("cholesky");
  cusolverDnHandle_t handle = solver();
  std::size_t device_bytes = 0, host_bytes = 0;
  check(cusolverDnXpotrf_bufferSize(handle, handles_->solver_parameters, CUBLAS_FILL_MODE_LOWER,
                                    symmetric.rows, CUDA_R_64F, symmetric.data, symmetric.stride,
                                    CUDA_R_64F, &device_bytes, &host_bytes),
        "size the Cholesky factorisation's workspace");
  // The workspace's last word takes the status. The seam has no integers, and float32 has their
  // size.
  const Index held = workspace_.cols - 1;
  const MatrixView status{workspace_.values() + held, 1, 1, 1, ElementType::float32, space()};
  const Index words = ceil_div(static_cast<Index>(device_bytes), 8);
  const Array own_work = words > held ? Array(*this, 1, words) : Array();
  std::vector<char> host_work(host_bytes);
  check(cusolverDnXpotrf(handle, handles_->solver_parameters, CUBLAS_FILL_MODE_LOWER,
                         symmetric.rows, CUDA_R_64F, symmetric.data, symmetric.stride, CUDA_R_64F,
                         words > held ? own_work.data : workspace_.data, device_bytes,
                         host_work.data(), host_bytes, static_cast<int*>(status.data)),
        "factorise a matrix");
  int info = 0;
  copy(status, {&info, 1, 1, 1, status.type});
  // A positive value names the first pivot that is not.
  if (info < 0) fail_on_gpu(false, "factorise a matrix", "info is " + std::to_string(info));
  return info == 0;
}

void CudaBackend::cholesky_solve(ConstMatrixView factor, MatrixView vectors) {
  const ProfileRange range("cholesky solve");
  for (Index row = 0; row < vectors.rows; ++row) {
    for (const cublasOperation_t op : {CUBLAS_OP_N, CUBLAS_OP_T}) {
      check(cublasDtrsv_64(blas(), CUBLAS_FILL_MODE_LOWER, op, CUBLAS_DIAG_NON_UNIT, factor.rows,
                           factor.row<double>(0), factor.stride, vectors.row<double>(row), 1),
            "solve a triangular system");
    }
  }
}

}  // namespace gramscope::detail
