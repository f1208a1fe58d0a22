// BLAS and LAPACK by their Fortran names, which every vendor exports. Matrices are column-major,
// and each character argument has a hidden length at the end.
#pragma once

#include <cstddef>
#include <limits>
#include <string>

#include "gramscope/error.hpp"
#include "gramscope/matrix.hpp"

extern "C" {
void dgemm_(const char* op_a, const char* op_b, const int& m, const int& n, const int& k,
            const double& alpha, const double* a, const int& lda, const double* b, const int& ldb,
            const double& beta, double* c, const int& ldc, std::size_t = 1, std::size_t = 1);
void dsyrk_(const char* triangle, const char* op, const int& n, const int& k, const double& alpha,
            const double* a, const int& lda, const double& beta, double* c, const int& ldc,
            std::size_t = 1, std::size_t = 1);
void dtrsv_(const char* triangle, const char* op, const char* diagonal, const int& n,
            const double* a, const int& lda, double* x, const int& increment, std::size_t = 1,
            std::size_t = 1, std::size_t = 1);
void dgeqrt_(const int& m, const int& n, const int& block, double* a, const int& lda, double* t,
             const int& ldt, double* work, int& info);
void dgbtrf_(const int& m, const int& n, const int& below, const int& above, double* ab,
             const int& ldab, int* pivots, int& info);
void dgbtrs_(const char* op, const int& n, const int& below, const int& above, const int& columns,
             const double* ab, const int& ldab, const int* pivots, double* b, const int& ldb,
             int& info, std::size_t = 1);
void dpotrf_(const char* triangle, const int& n, double* a, const int& lda, int& info,
             std::size_t = 1);
void dpotrs_(const char* triangle, const int& n, const int& columns, const double* a,
             const int& lda, double* b, const int& ldb, int& info, std::size_t = 1);
void dpteqr_(const char* vectors, const int& n, double* diagonal, double* off_diagonal, double* z,
             const int& ldz, double* work, int& info, std::size_t = 1);
void dstebz_(const char* range, const char* order, const int& n, const double& low,
             const double& high, const int& first, const int& last, const double& tolerance,
             const double* diagonal, const double* off_diagonal, int& found, int& split_count,
             double* values, int* blocks, int* splits, double* work, int* iwork, int& info,
             std::size_t = 1, std::size_t = 1);
void dsterf_(const int& n, double* diagonal, double* off_diagonal, int& info);
void dsyevd_(const char* job, const char* triangle, const int& n, double* a, const int& lda,
             double* values, double* work, const int& lwork, int* iwork, const int& liwork,
             int& info, std::size_t = 1, std::size_t = 1);

// Null unless the library is OpenBLAS.
[[gnu::weak]] char* openblas_get_config();
[[gnu::weak]] char* openblas_get_corename();
[[gnu::weak]] int openblas_get_parallel();
[[gnu::weak]] void openblas_set_num_threads(int threads);
}

namespace gramscope::detail {

inline int blas_int(Index value) {
  if (value > std::numeric_limits<int>::max()) {
    throw Error(ErrorKind::too_large,
                "a size of " + std::to_string(value) + " is beyond the 32-bit BLAS interface");
  }
  return static_cast<int>(value);
}

inline void check_lapack(const char* routine, int info) {
  if (info != 0) {
    throw Error(ErrorKind::failed,
                std::string("LAPACK's ") + routine + " failed with info " + std::to_string(info));
  }
}

}  // namespace gramscope::detail
