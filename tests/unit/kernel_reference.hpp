// Φ by numerical integration of σ, which knows none of the closed forms.
#pragma once

#include "support.hpp"

namespace gramscope::test {

/// The documented bound on kernel entries.
double entry_bound(Precision precision);

/// Within `bound` relative to √(Φᵢᵢ Φⱼⱼ).
testing::AssertionResult same_kernel(const Matrix& actual, const Matrix& expected, double bound);

/// From three rows: one, its duplicate, its opposite, rows ever closer to parallel, a zero row, and
/// others.
Matrix awkward_rows(const Matrix& three, double scale);
/// The same from 784 pixels, with the duplicate one grey level away.
Matrix pixel_rows();

std::vector<Activation> all_activations();

/// σ, written out again.
double plain_activation(const Activation& sigma, double t);

/// E σ(wᵀx) σ(wᵀy) for rows of lengths up to about 4, or of any length if σ is piecewise
/// polynomial.
double integrated_kernel(const Activation& sigma, const Matrix& data, Index i, Index j);

}  // namespace gramscope::test
