// cuBLAS and cuSOLVER behind their real headers, on the host's BLAS and LAPACK. Sizes, types and
// memory spaces are checked as their manuals state them.
#include <cublas_v2.h>
#include <cusolverDn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "cpu/lapack.hpp"
#include "emulator.hpp"
#include "math/portable.hpp"
#include "tensor_core.hpp"

struct cublasContext {
  cudaStream_t stream = nullptr;
};
struct cusolverDnContext {
  cudaStream_t stream = nullptr;
};
struct cusolverDnParams {};

namespace {

using gramscope::detail::Bfloat16;
using gramscope::detail::bits_as;
using gramscope::detail::blas_int;
using gramscope::detail::Float16;
using gramscope::detail::LapackSize;
using std::int64_t;

/// The largest order for which the real workspace query is known to succeed.
constexpr int64_t kLargestOrder = 65536;
constexpr std::size_t kSolverHostBytes = 48;

/// Checks a column-major operand that is rows × cols after `op`.
bool is_operand(const void* data, cublasOperation_t op, int64_t rows, int64_t cols, int64_t leading,
                std::size_t size) {
  if (op != CUBLAS_OP_N) std::swap(rows, cols);
  if (rows < 0 || cols < 0 || leading < std::max<int64_t>(1, rows)) return false;
  if (rows > 0 && cols > 0) {
    emulator::require_device_memory(data, ((cols - 1) * leading + rows) * size,
                                    "a library operand");
  }
  return true;
}

auto in_cblas(cublasOperation_t op) { return op == CUBLAS_OP_N ? CblasNoTrans : CblasTrans; }
auto in_cblas(cublasFillMode_t fill) {
  return fill == CUBLAS_FILL_MODE_LOWER ? CblasLower : CblasUpper;
}
const char* letter(cublasFillMode_t fill) { return fill == CUBLAS_FILL_MODE_LOWER ? "L" : "U"; }

struct Batch {
  const void* data;
  int64_t leading;
  int64_t spacing;
};

/// A float32 that is multiplied as TF32, which an environment variable can bring about for any
/// product that is not pedantic.
struct Tf32 {
  std::uint32_t bits;
  explicit operator float() const { return bits_as<float>(bits & 0xFFFFE000U); }
};

/// The `count` rows of an operand, in the type of the sum. `interleaved` puts them column by
/// column.
template <class Sum, class In>
[[gnu::no_sanitize("address", "undefined")]] std::vector<Sum> widen(const In* rows, int64_t count,
                                                                    int64_t length, int64_t leading,
                                                                    bool interleaved) {
  std::vector<Sum> storage(count * length);
  Sum* wide = storage.data();
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t p = 0; p < length; ++p)
      wide[interleaved ? p * count + i : i * length + p] = static_cast<Sum>(rows[i * leading + p]);
  }
  return storage;
}

/// c = aᵀ b. 16-bit types are added as tensor cores do. The others have one running sum for each
/// entry, which is the least accurate order a GPU might use.
template <class In, class Sum>
[[gnu::no_sanitize("address", "undefined")]] void multiply_one(int64_t m, int64_t n, int64_t k,
                                                               const In* left, int64_t lda,
                                                               const In* right, int64_t ldb,
                                                               Sum* out, int64_t ldc) {
  const std::vector<Sum> storage = widen<Sum>(left, m, k, lda, sizeof(In) > 2);
  const Sum* turned = storage.data();
  if constexpr (sizeof(In) == 2) {
    return emulator::tensor_core_product(
        {turned, m}, {widen<Sum>(right, n, k, ldb, false).data(), n}, k,
        std::is_same_v<In, Float16> ? 0x1p-14F : 0x1p-126F, out, ldc);
  }
  for (int64_t j = 0; j < n; ++j) {
    Sum* sums = out + j * ldc;
    std::memset(sums, 0, m * sizeof(Sum));
    for (int64_t p = 0; p < k; ++p) {
      const auto factor = static_cast<Sum>(right[j * ldb + p]);
      for (int64_t i = 0; i < m; ++i) sums[i] += turned[p * m + i] * factor;
    }
  }
}

template <class In, class Sum>
cublasStatus_t multiply_batches(cudaStream_t stream, int64_t m, int64_t n, int64_t k, int64_t count,
                                Batch a, Batch b, Batch c, const void* alpha, const void* beta) {
  if (*static_cast<const Sum*>(alpha) != 1 || *static_cast<const Sum*>(beta) != 0 ||
      (count > 1 && c.spacing < c.leading * n)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  for (int64_t index = 0; index < count; ++index) {
    const In* left = static_cast<const In*>(a.data) + index * a.spacing;
    const In* right = static_cast<const In*>(b.data) + index * b.spacing;
    Sum* out = static_cast<Sum*>(const_cast<void*>(c.data)) + index * c.spacing;
    if (!is_operand(left, CUBLAS_OP_T, m, k, a.leading, sizeof(In)) ||
        !is_operand(right, CUBLAS_OP_N, k, n, b.leading, sizeof(In)) ||
        !is_operand(out, CUBLAS_OP_N, m, n, c.leading, sizeof(Sum))) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
    emulator::enqueue(
        stream, [=] { multiply_one(m, n, k, left, a.leading, right, b.leading, out, c.leading); });
  }
  return CUBLAS_STATUS_SUCCESS;
}

/// For one matrix, as cuSOLVER 12.0 asked on an H100.
std::size_t solver_device_bytes(int64_t n) {
  return 524'288 + 32 * n * n + std::min<int64_t>(5'696 * n, 1'100'000);
}

}  // namespace

std::size_t& emulator::most_batch_bytes() {
  static std::size_t bytes = sizeof(double) << 31U;
  return bytes;
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  cudaDeviceSynchronize();
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType /*type*/, int* value) {
  *value = 0;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "cuBLAS refused the call"; }

cublasStatus_t cublasDgemm_64(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                              int64_t m, int64_t n, int64_t k, const double* alpha, const double* a,
                              int64_t lda, const double* b, int64_t ldb, const double* beta,
                              double* c, int64_t ldc) {
  if (!is_operand(a, op_a, m, k, lda, 8) || !is_operand(b, op_b, k, n, ldb, 8) ||
      !is_operand(c, CUBLAS_OP_N, m, n, ldc, 8)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  emulator::enqueue(handle->stream, [=, scale = *alpha, keep = *beta] {
    cblas_dgemm(CblasColMajor, in_cblas(op_a), in_cblas(op_b), blas_int(m), blas_int(n),
                blas_int(k), scale, a, blas_int(lda), b, blas_int(ldb), keep, c, blas_int(ldc));
  });
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDsyrk_64(cublasHandle_t handle, cublasFillMode_t fill, cublasOperation_t op,
                              int64_t n, int64_t k, const double* alpha, const double* a,
                              int64_t lda, const double* beta, double* c, int64_t ldc) {
  if (!is_operand(a, op, n, k, lda, 8) || !is_operand(c, CUBLAS_OP_N, n, n, ldc, 8)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  emulator::enqueue(handle->stream, [=, scale = *alpha, keep = *beta] {
    cblas_dsyrk(CblasColMajor, in_cblas(fill), in_cblas(op), blas_int(n), blas_int(k), scale, a,
                blas_int(lda), keep, c, blas_int(ldc));
  });
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDtrsv_64(cublasHandle_t handle, cublasFillMode_t fill, cublasOperation_t op,
                              cublasDiagType_t diagonal, int64_t n, const double* a, int64_t lda,
                              double* x, int64_t increment) {
  if (!is_operand(a, CUBLAS_OP_N, n, n, lda, 8) || !is_operand(x, CUBLAS_OP_N, 1, n, increment, 8))
    return CUBLAS_STATUS_INVALID_VALUE;
  emulator::enqueue(handle->stream, [=] {
    cblas_dtrsv(CblasColMajor, in_cblas(fill), in_cblas(op),
                diagonal == CUBLAS_DIAG_UNIT ? CblasUnit : CblasNonUnit, blas_int(n), a,
                blas_int(lda), x, blas_int(increment));
  });
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
    long long a_spacing, const void* b, cudaDataType b_type, int64_t ldb, long long b_spacing,
    const void* beta, void* c, cudaDataType c_type, int64_t ldc, long long c_spacing, int64_t count,
    cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  const bool wide = a_type == CUDA_R_64F;
  if (op_a != CUBLAS_OP_T || op_b != CUBLAS_OP_N || a_type != b_type ||
      c_type != (wide ? CUDA_R_64F : CUDA_R_32F) || wide != (compute == CUBLAS_COMPUTE_64F)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  auto* multiply = wide ? multiply_batches<double, double> : multiply_batches<float, float>;
  if (!wide && compute != CUBLAS_COMPUTE_32F_PEDANTIC) multiply = multiply_batches<Tf32, float>;
  if (a_type == CUDA_R_16F) multiply = multiply_batches<Float16, float>;
  if (a_type == CUDA_R_16BF) multiply = multiply_batches<Bfloat16, float>;
  return multiply(handle->stream, m, n, k, count, {a, lda, a_spacing}, {b, ldb, b_spacing},
                  {c, ldc, c_spacing}, alpha, beta);
}

cublasStatus_t cublasGemmBatchedEx_64(cublasHandle_t handle, cublasOperation_t op_a,
                                      cublasOperation_t op_b, int64_t m, int64_t n, int64_t k,
                                      const void* alpha, const void* const a[], cudaDataType a_type,
                                      int64_t lda, const void* const b[], cudaDataType b_type,
                                      int64_t ldb, const void* beta, void* const c[],
                                      cudaDataType c_type, int64_t ldc, int64_t count,
                                      cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  if (op_a != CUBLAS_OP_T || op_b != CUBLAS_OP_N || a_type != CUDA_R_16F || b_type != CUDA_R_16F ||
      c_type != CUDA_R_32F || compute != CUBLAS_COMPUTE_32F ||
      *static_cast<const float*>(alpha) != 1 || *static_cast<const float*>(beta) != 0) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  for (const void* const* table : std::array<const void* const*, 3>{a, b, c})
    emulator::require_device_memory(static_cast<const void*>(table), count * sizeof(void*),
                                    "a table of operands");
  // The tables can be read only on the device, so a real cuBLAS trusts them, alignment included.
  emulator::enqueue(handle->stream, [=] {
    const auto is_aligned = [](const void* data) {
      return reinterpret_cast<std::uintptr_t>(data) % 16 == 0;
    };
    for (int64_t item = 0; item < count; ++item) {
      if (!is_operand(a[item], op_a, m, k, lda, 2) || !is_operand(b[item], op_b, k, n, ldb, 2) ||
          !is_operand(c[item], CUBLAS_OP_N, m, n, ldc, 4) || !is_aligned(a[item]) ||
          !is_aligned(b[item]) || !is_aligned(c[item])) {
        emulator::fault("a batched product has a misaligned or malformed operand");
      }
      multiply_one(m, n, k, static_cast<const Float16*>(a[item]), lda,
                   static_cast<const Float16*>(b[item]), ldb, static_cast<float*>(c[item]), ldc);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  *handle = new cusolverDnContext;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t* parameters) {
  *parameters = new cusolverDnParams;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnGetStream(cusolverDnHandle_t handle, cudaStream_t* stream) {
  *stream = handle->stream;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverGetProperty(libraryPropertyType /*type*/, int* value) {
  *value = 0;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXpotrf_bufferSize(cusolverDnHandle_t /*handle*/,
                                             cusolverDnParams_t /*parameters*/,
                                             cublasFillMode_t /*fill*/, int64_t n,
                                             cudaDataType /*a_type*/, const void* /*a*/,
                                             int64_t lda, cudaDataType /*compute*/,
                                             std::size_t* device_bytes, std::size_t* host_bytes) {
  if (n < 0 || lda < std::max<int64_t>(1, n)) return CUSOLVER_STATUS_INVALID_VALUE;
  // Not measured on a card. Any size shows whether the caller hands over what was asked for.
  *device_bytes = 256 * n;
  *host_bytes = kSolverHostBytes;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXpotrf(cusolverDnHandle_t handle, cusolverDnParams_t parameters,
                                  cublasFillMode_t fill, int64_t n, cudaDataType a_type, void* a,
                                  int64_t lda, cudaDataType compute, void* device_work,
                                  std::size_t device_bytes, void* host_work, std::size_t host_bytes,
                                  int* info) {
  std::size_t device_needs = 0, host_needs = 0;
  cusolverDnXpotrf_bufferSize(handle, parameters, fill, n, a_type, a, lda, compute, &device_needs,
                              &host_needs);
  if (a_type != CUDA_R_64F || compute != CUDA_R_64F || !is_operand(a, CUBLAS_OP_N, n, n, lda, 8) ||
      device_bytes < device_needs || host_bytes < host_needs ||
      emulator::is_device_memory(host_work, 1)) {
    return CUSOLVER_STATUS_INVALID_VALUE;
  }
  emulator::require_device_memory(device_work, device_bytes, "the factorisation's workspace");
  emulator::require_device_memory(info, sizeof(int), "the factorisation's info");
  emulator::enqueue(handle->stream, [=] {
    LAPACK_dpotrf(letter(fill), LapackSize(n), static_cast<double*>(a), LapackSize(lda), info);
    std::memset(host_work, 0xFF, host_bytes);
    std::memset(device_work, 0xFF, device_bytes);
  });
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXsyevd_bufferSize(cusolverDnHandle_t /*handle*/,
                                             cusolverDnParams_t /*parameters*/,
                                             cusolverEigMode_t /*mode*/, cublasFillMode_t /*fill*/,
                                             int64_t n, cudaDataType /*a_type*/, const void* /*a*/,
                                             int64_t lda, cudaDataType /*w_type*/,
                                             const void* /*w*/, cudaDataType /*compute*/,
                                             std::size_t* device_bytes, std::size_t* host_bytes) {
  if (n > kLargestOrder || lda < n) return CUSOLVER_STATUS_INVALID_VALUE;
  *device_bytes = solver_device_bytes(n);
  *host_bytes = kSolverHostBytes;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXsyevd(cusolverDnHandle_t handle, cusolverDnParams_t /*parameters*/,
                                  cusolverEigMode_t mode, cublasFillMode_t fill, int64_t n,
                                  cudaDataType a_type, void* a, int64_t lda, cudaDataType w_type,
                                  void* w, cudaDataType compute, void* device_work,
                                  std::size_t device_bytes, void* host_work, std::size_t host_bytes,
                                  int* info) {
  if (a_type != CUDA_R_64F || w_type != CUDA_R_64F || compute != CUDA_R_64F ||
      !is_operand(a, CUBLAS_OP_N, n, n, lda, 8) || device_bytes < solver_device_bytes(n) ||
      host_bytes < kSolverHostBytes || emulator::is_device_memory(host_work, 1)) {
    return CUSOLVER_STATUS_INVALID_VALUE;
  }
  emulator::require_device_memory(w, n * sizeof(double), "the eigenvalues");
  emulator::require_device_memory(device_work, device_bytes, "the eigensolver's workspace");
  emulator::require_device_memory(info, sizeof(int), "the eigensolver's info");
  if (mode == CUSOLVER_EIG_MODE_VECTOR) ++emulator::counts().solves_with_vectors;
  emulator::enqueue(handle->stream, [=] {
    std::memset(host_work, 0xFF, host_bytes);
    std::vector<int> integers(3 + 5 * n);
    auto* matrix = static_cast<double*>(a);
    LAPACK_dsyevd(mode == CUSOLVER_EIG_MODE_VECTOR ? "V" : "N", letter(fill), LapackSize(n), matrix,
                  LapackSize(lda), static_cast<double*>(w), static_cast<double*>(device_work),
                  LapackSize(static_cast<int64_t>(device_bytes / sizeof(double))), integers.data(),
                  LapackSize(std::ssize(integers)), info);
    // Signs are arbitrary, so callers must not get LAPACK's.
    std::for_each(matrix + (n - 1) * lda, matrix + (n - 1) * lda + n, [](double& x) { x = -x; });
  });
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXsyevdx_bufferSize(
    cusolverDnHandle_t handle, cusolverDnParams_t parameters, cusolverEigMode_t mode,
    cusolverEigRange_t /*range*/, cublasFillMode_t fill, int64_t n, cudaDataType a_type,
    const void* a, int64_t lda, void* /*low*/, void* /*high*/, int64_t /*first*/, int64_t /*last*/,
    int64_t* /*found*/, cudaDataType w_type, const void* w, cudaDataType compute_type,
    size_t* device_bytes, size_t* host_bytes) {
  return cusolverDnXsyevd_bufferSize(handle, parameters, mode, fill, n, a_type, a, lda, w_type, w,
                                     compute_type, device_bytes, host_bytes);
}

cusolverStatus_t cusolverDnXsyevdx(cusolverDnHandle_t handle, cusolverDnParams_t parameters,
                                   cusolverEigMode_t mode, cusolverEigRange_t range,
                                   cublasFillMode_t fill, int64_t n, cudaDataType a_type, void* a,
                                   int64_t lda, void* /*low*/, void* /*high*/, int64_t first,
                                   int64_t last, int64_t* found, cudaDataType w_type, void* w,
                                   cudaDataType compute_type, void* device_work,
                                   size_t device_bytes, void* host_work, size_t host_bytes,
                                   int* info) {
  if (range != CUSOLVER_EIG_RANGE_I || first < 1 || first > last || last > n)
    return CUSOLVER_STATUS_INVALID_VALUE;
  const cusolverStatus_t status =
      cusolverDnXsyevd(handle, parameters, mode, fill, n, a_type, a, lda, w_type, w, compute_type,
                       device_work, device_bytes, host_work, host_bytes, info);
  if (status != CUSOLVER_STATUS_SUCCESS) return status;
  *found = last - first + 1;
  emulator::enqueue(handle->stream, [=, count = *found] {
    std::memmove(w, static_cast<double*>(w) + first - 1, count * sizeof(double));
    std::memmove(a, static_cast<double*>(a) + (first - 1) * lda, count * lda * sizeof(double));
  });
  return status;
}
