// Float32 and bfloat16 products with few rows, where packing would cost as much as multiplying.
// Lanes run along the summed index, so each sums a short stretch. That also rounds less, which
// matters for a few checkpoints so unevenly spaced that no filter whitens them.
#pragma once

#include "backend/array.hpp"

namespace gramscope::detail {

/// out += a bᵀ, on the calling thread.
void add_dot_products(ConstMatrixView a, ConstMatrixView b, bool lower, MatrixView out);

}  // namespace gramscope::detail
