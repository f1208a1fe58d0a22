// The IDX format of MNIST: two zero bytes, a type, the number of axes, their sizes, and the values,
// all big-endian.
#pragma once

#include "io/tensor.hpp"

namespace gramscope::detail {

bool is_idx(const Bytes& bytes);
Tensor read_idx(const SharedBytes& bytes);

/// Without a check that the data is there.
Tensor read_idx_header(const SharedBytes& bytes);

}  // namespace gramscope::detail
