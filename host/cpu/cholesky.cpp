// The Cholesky factorisation and its solves, by LAPACK. Row-major upper is column-major lower.
#include "cpu/backend.hpp"
#include "cpu/lapack.hpp"
#include "cpu/parallel.hpp"

namespace gramscope::detail {

bool CpuBackend::cholesky(MatrixView symmetric) {
  const SerialIf serial(symmetric.rows * symmetric.cols < kParallelElements);
  int info = 0;
  LAPACK_dpotrf("L", LapackSize(symmetric.rows), symmetric.row<double>(0),
                LapackSize(symmetric.stride), &info);
  // A positive value names the first pivot that is not.
  check_lapack("dpotrf", std::min(info, 0));
  return info == 0;
}

void CpuBackend::cholesky_solve(ConstMatrixView factor, MatrixView vectors) {
  // For so few vectors, dpotrs would spend most of its time on packing the factor.
  for (Index row = 0; row < vectors.rows; ++row) {
    for (const auto op : {CblasNoTrans, CblasTrans}) {
      cblas_dtrsv(CblasColMajor, CblasLower, op, CblasNonUnit, blas_int(factor.rows),
                  factor.row<double>(0), blas_int(factor.stride), vectors.row<double>(row), 1);
    }
  }
}

}  // namespace gramscope::detail
