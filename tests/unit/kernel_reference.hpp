// Φ by numerical integration of σ, which knows none of the closed forms.
#pragma once

#include "support.hpp"

namespace gramscope::test {

std::vector<Activation> all_activations();

/// σ, written out again.
double plain_activation(const Activation& sigma, double t);

/// E σ(wᵀx) σ(wᵀy) for rows of lengths up to about 4, or of any length if σ is piecewise
/// polynomial.
double integrated_kernel(const Activation& sigma, const Matrix& data, Index i, Index j);

}  // namespace gramscope::test
