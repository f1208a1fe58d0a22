// The batched products behind all narrow types.
#pragma once

#include "backend/backend.hpp"
#include "errors.cuh"

namespace gramscope::detail {

/// The first of several matrices that lie `spacing` elements apart.
template <class View>
struct Strided {
  View first;
  Index spacing;
};

/// out = a bᵀ for `count` of each. `out` is float32, or float64 for float64 operands.
void multiply_batch(cublasHandle_t blas, Index count, Strided<ConstMatrixView> a,
                    Strided<ConstMatrixView> b, Strided<MatrixView> out);

/// The same for contiguous float16 matrices of `edge` × `depth` that lie anywhere. The device's
/// `table` points at all the a, then all the b, then all the float32 results.
void multiply_tiles(cublasHandle_t blas, Index count, Index edge, Index depth, void* const* table);

}  // namespace gramscope::detail
