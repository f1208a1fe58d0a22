// cuSOLVER's batched eigensolver. It is a library of its own, so that a module can go without it.
#include <cusolverDn.h>

#include <cstring>

#include "emulator.hpp"

using std::int64_t;

cusolverStatus_t cusolverDnXsyevBatched_bufferSize(cusolverDnHandle_t handle,
                                                   cusolverDnParams_t parameters,
                                                   cusolverEigMode_t mode, cublasFillMode_t fill,
                                                   int64_t n, cudaDataType a_type, const void* a,
                                                   int64_t lda, cudaDataType w_type, const void* w,
                                                   cudaDataType compute, size_t* device_bytes,
                                                   size_t* host_bytes, int64_t batch) {
  const cusolverStatus_t status =
      cusolverDnXsyevd_bufferSize(handle, parameters, mode, fill, n, a_type, a, lda, w_type, w,
                                  compute, device_bytes, host_bytes);
  if (status != CUSOLVER_STATUS_SUCCESS) return status;
  *device_bytes *= batch;
  const bool fits = n * lda * batch <= INT32_MAX && *device_bytes <= emulator::most_batch_bytes();
  return fits ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_INVALID_VALUE;
}

cusolverStatus_t cusolverDnXsyevBatched(cusolverDnHandle_t handle, cusolverDnParams_t parameters,
                                        cusolverEigMode_t mode, cublasFillMode_t fill, int64_t n,
                                        cudaDataType a_type, void* a, int64_t lda,
                                        cudaDataType w_type, void* w, cudaDataType compute,
                                        void* device_work, size_t device_bytes, void* host_work,
                                        size_t host_bytes, int* info, int64_t batch) {
  size_t needed = 0, needed_on_host = 0;
  cusolverStatus_t status =
      cusolverDnXsyevBatched_bufferSize(handle, parameters, mode, fill, n, a_type, a, lda, w_type,
                                        w, compute, &needed, &needed_on_host, batch);
  if (status != CUSOLVER_STATUS_SUCCESS || device_bytes < needed)
    return CUSOLVER_STATUS_INVALID_VALUE;
  emulator::require_device_memory(device_work, device_bytes, "the eigensolver's workspace");
  cudaStream_t stream = nullptr;
  cusolverDnGetStream(handle, &stream);
  // That of cuSOLVER 11.7.1 gives wrong results instead.
  emulator::enqueue(stream, [work = static_cast<const char*>(device_work), device_bytes] {
    if (work[0] != 0 || std::memcmp(work, work + 1, device_bytes - 1) != 0)
      emulator::fault("the batched eigensolver's workspace is not zeroed");
  });
  for (int64_t item = 0; item < batch && status == CUSOLVER_STATUS_SUCCESS; ++item) {
    status = cusolverDnXsyevd(handle, parameters, mode, fill, n, a_type,
                              static_cast<double*>(a) + item * n * lda, lda, w_type,
                              static_cast<double*>(w) + item * n, compute, device_work,
                              device_bytes, host_work, host_bytes, info + item);
  }
  ++emulator::counts().batched_solves;
  return status;
}
