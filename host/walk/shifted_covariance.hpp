// Counts and solves with the ideal Gram matrix of one mode less a shift, in O(n) each.
#pragma once

#include <array>

#include "walk/theory.hpp"

namespace gramscope::detail {

/// Shifts run side by side in SIMD lanes, where many take hardly longer than one.
inline constexpr Index kCountedShifts = 16;
using CountedShifts = std::array<double, kCountedShifts>;

/// How many eigenvalues lie above each shift.
std::array<Index, kCountedShifts> count_above(const IdealMode& model, const CountedShifts& shifts);

inline constexpr Index kIteratedShifts = 4;
/// The doubles that `inverse_iteration` holds for each step of the walk.
inline constexpr Index kIterationWords = 6 * kIteratedShifts;

/// Takes up to `kIteratedShifts` estimates of eigenvalues. Writes the unit eigenvector nearest to
/// each as a row of `vectors`, and replaces the estimate by that vector's Rayleigh quotient.
void inverse_iteration(const IdealMode& model, double* values, MatrixView vectors, Index seed);

}  // namespace gramscope::detail
