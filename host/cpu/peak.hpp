#pragma once

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

/// FLOP/s of a few milliseconds of multiply-adds in registers, on all of OpenMP's threads. bfloat16
/// needs `has_native_bfloat16`.
double multiply_add_rate(ElementType type);

}  // namespace gramscope::detail
