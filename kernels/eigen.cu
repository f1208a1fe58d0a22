// The dense symmetric eigenproblem, by cuSOLVER, and the small factor of Cholesky QR.
#include <algorithm>

#include "backend.cuh"
#include "batched_solver.cuh"
#include "launch.cuh"
#include "math/inverse_cholesky.hpp"

namespace gramscope::detail {
namespace {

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

bool CudaBackend::solve_group(ConstMatrixView symmetric, MatrixView vectors,
                              std::vector<double>& values) {
  const Index order = symmetric.cols;
  const Index batch = symmetric.rows / order;
  const auto mode = vectors.rows > 0 ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  const auto is_refusal = [batch](cusolverStatus_t status) {
    return batch > 1 &&
           (status == CUSOLVER_STATUS_INVALID_VALUE || status == CUSOLVER_STATUS_NOT_SUPPORTED);
  };
  cusolverDnHandle_t handle = solver();
  std::size_t device_bytes = 0, host_bytes = 0;
  // The query reads sizes only, so any device pointer stands in for the matrix and the values.
  cusolverStatus_t status = call_solver(batch, cusolverDnXsyevd_bufferSize, kSizeBatch, handle,
                                        handles_->solver_parameters, mode, CUBLAS_FILL_MODE_LOWER,
                                        order, CUDA_R_64F, workspace_.data, order, CUDA_R_64F,
                                        workspace_.data, CUDA_R_64F, &device_bytes, &host_bytes);
  if (is_refusal(status)) return false;
  if (status == CUSOLVER_STATUS_INVALID_VALUE) {
    throw Error(
        ErrorKind::too_large,
        "cuSOLVER's dense eigensolver does not take a matrix of order " + std::to_string(order));
  }
  check(status, "size the eigensolver's workspace");

  const Array matrix = upload(*this, symmetric);
  const Array ascending(*this, batch, order);
  const auto held = static_cast<Index>(traits().eigh.held_bytes) / 8;
  const Index words = ceil_div(static_cast<Index>(device_bytes), 8);
  const Array own_work = words > held ? Array(*this, 1, words) : Array();
  const MatrixView work = words > held ? MatrixView(own_work) : cols_of(workspace_, 0, words);
  // The batched solver of cuSOLVER 11.7.1 reads parts of its workspace before it writes them.
  if (batch > 1) zero(work);
  std::vector<char> host_work(host_bytes);
  // The seam has no integers, and float32 has their size.
  static_assert(sizeof(int) == sizeof(float));
  const MatrixView infos{workspace_.values() + held, 1,      batch, batch,
                         ElementType::float32,       space()};
  status = call_solver(batch, cusolverDnXsyevd, kSolveBatch, handle, handles_->solver_parameters,
                       mode, CUBLAS_FILL_MODE_LOWER, order, CUDA_R_64F, matrix.data, order,
                       CUDA_R_64F, ascending.data, CUDA_R_64F, work.data, device_bytes,
                       host_work.data(), host_bytes, static_cast<int*>(infos.data));
  if (is_refusal(status)) return false;
  check(status, "solve the eigenproblem");
  for_each_entry(stream(), vectors.rows, order,
                 TakeLastRows{device_matrix<double>(matrix), order, vectors.rows / batch,
                              device_matrix<double>(vectors)});

  std::vector<int> host_infos(batch);
  Matrix host_values(batch, order);
  runtime_.copy_all(std::array{Copy{infos, {host_infos.data(), 1, batch, batch, infos.type}},
                               Copy{ascending, host_values.view()}});
  for (Index item = 0; item < batch; ++item) {
    if (host_infos[item] != 0)
      fail_on_gpu(false, "solve the eigenproblem", "info is " + std::to_string(host_infos[item]));
    const double* first = &host_values(item, 0);
    std::reverse_copy(first, first + order, std::back_inserter(values));
  }
  return true;
}

std::vector<double> CudaBackend::eigh(ConstMatrixView symmetric, MatrixView vectors,
                                      const ProgressCallback& poll) {
  const ProfileRange range("eigh");
  const Index order = symmetric.cols;
  const Index batch = symmetric.rows / order;
  const Index each = vectors.rows / batch;
  std::vector<double> values;
  values.reserve(symmetric.rows);
  // Groups of one size, since a small last one would take nearly as long as the others.
  Index group = ceil_div(batch, ceil_div(batch, largest_eigh_batch(traits(), order)));
  for (Index done = 0; done < batch;) {
    if (done > 0) poll(static_cast<double>(done) / static_cast<double>(batch));
    group = std::min(group, batch - done);
    const bool solved = solve_group(rows_of(symmetric, done * order, group * order),
                                    rows_of(vectors, done * each, group * each), values);
    if (solved) {
      done += group;
    } else {
      group = ceil_div(group, 2);
    }
  }
  return values;
}

void CudaBackend::inverse_cholesky(MatrixView gram) {
  const int height = gram.rows > kWarp ? kCholeskyThreads / kWarp : kBlockWarps;
  launch(stream(), inverse_cholesky_kernel, {1, 1, kWarp, height}, device_matrix<double>(gram),
         static_cast<int>(gram.rows), workspace_.values());
}

}  // namespace gramscope::detail
