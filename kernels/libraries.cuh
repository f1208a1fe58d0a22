// The handles of cuBLAS and cuSOLVER. Destroying one synchronises the device, so they are kept for
// the next backend instead.
#pragma once

#include "runtime.cuh"

namespace gramscope::detail {

struct Libraries {
  int device = 0;
  cublasHandle_t blas = nullptr;
  cusolverDnHandle_t solver = nullptr;
  cusolverDnParams_t solver_parameters = nullptr;
};

/// Their work must have finished.
void return_libraries(Libraries* libraries) noexcept;

struct LibraryReturn {
  void operator()(Libraries* libraries) const { return_libraries(libraries); }
};
using BorrowedLibraries = std::unique_ptr<Libraries, LibraryReturn>;

/// Handles that nobody else uses. Those that are null are the borrower's to make.
BorrowedLibraries borrow_libraries(int device);

}  // namespace gramscope::detail
