// The kernel formulas for one float or double, as a GPU's thread or the host evaluates them.
#pragma once

#include <cmath>

#include "math/activation_value.hpp"
#include "math/kernel_formula.hpp"

namespace gramscope::detail::scalar {

#ifdef __CUDACC__
#define GRAMSCOPE_FORMULA __device__ inline
#else
#define GRAMSCOPE_FORMULA inline
#endif

// clang-format off
template <class V> GRAMSCOPE_FORMULA V root(V x) { return std::sqrt(x); }
template <class V> GRAMSCOPE_FORMULA V magnitude(V x) { return std::fabs(x); }
template <class V> GRAMSCOPE_FORMULA V smaller(V x, V y) { return std::fmin(x, y); }
template <class V> GRAMSCOPE_FORMULA V larger(V x, V y) { return std::fmax(x, y); }
template <class V> GRAMSCOPE_FORMULA V with_sign_of(V x, V sign) { return std::copysign(x, sign); }
template <class V> GRAMSCOPE_FORMULA V arcsine(V x) { return std::asin(x); }
template <class V> GRAMSCOPE_FORMULA V exponential(V x) { return std::exp(x); }
template <class V> GRAMSCOPE_FORMULA V exp_minus_one(V x) { return std::expm1(x); }
template <class V> GRAMSCOPE_FORMULA V if_positive(V test, V yes, V no) { return test > 0 ? yes : no; }
// clang-format on

#include "math/kernel_entry-inl.hpp"
#include "math/kernel_layers-inl.hpp"

}  // namespace gramscope::detail::scalar
