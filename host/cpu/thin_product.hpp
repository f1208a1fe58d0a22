// Float64 products whose result is as wide as the band. The BLAS would spend as long on packing.
#pragma once

#include "cpu/band.hpp"

namespace gramscope::detail {

/// A matrix with any two strides.
struct Strided {
  const double* data;
  Index row_stride;
  Index col_stride;
};

/// c += a b, where a is rows × depth, and b and c have `Band::kWidth` contiguous columns. `rows` is
/// a multiple of `kThinRows`, and `depth` is even. Meanwhile up to rows × depth / 12 lines from
/// `upcoming` on reach L2.
void add_thin_product(Index rows, Index depth, Strided a, const double* b, double* c,
                      Index c_stride, const double* upcoming);

inline constexpr Index kThinRows = 6;

}  // namespace gramscope::detail
