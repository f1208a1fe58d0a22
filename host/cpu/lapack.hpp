// BLAS and LAPACK, whose matrices are column-major. LAPACK is called by its Fortran interface,
// which every vendor exports.
#pragma once

#include <cblas.h>
#include <lapack.h>

#include <limits>
#include <string>

#include "gramscope/error.hpp"
#include "gramscope/matrix.hpp"

extern "C" {
// Weak, and so null unless the library is OpenBLAS.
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

/// Fortran takes even a size by its address.
class LapackSize {
 public:
  explicit LapackSize(Index value) : value_(blas_int(value)) {}
  operator const int*() const { return &value_; }

 private:
  int value_;
};

inline void check_lapack(const char* routine, int info) {
  if (info != 0) {
    throw Error(ErrorKind::failed,
                std::string("LAPACK's ") + routine + " failed with info " + std::to_string(info));
  }
}

}  // namespace gramscope::detail
