// Which eigensolver a stored matrix gets, and what that costs.
#pragma once

#include "backend/traits.hpp"

namespace gramscope::detail {

struct SolverPlan {
  Index order = 0;
  Index vectors = 0;
  bool all_values = false;  ///< Else as many values as vectors.
  /// By iteration. The dense solver takes over if that does not converge.
  bool iterative = false;
  /// The vectors are first sought with the Chebyshev filter, which seldom waits for the device.
  bool filters = false;
  double bytes = 0;  ///< Beside the matrix.
  double seconds = 0;

  const char* name() const { return !iterative ? "dense" : filters ? "Chebyshev" : "Lanczos"; }
};

/// Throws `too_large` for an order that the dense solver, where it is needed, cannot take.
SolverPlan plan_solver(const Traits& device, Index order, Index vectors, bool all_values);

/// For one of many matrices that are solved together.
double batched_solver_seconds(const Traits& device, Index order);

/// Applying a stored matrix to blocks of vectors until an iteration has converged.
double iteration_seconds(const Traits& device, Index order, Index block);

/// What an iteration takes on a spectrum with ordinary gaps.
inline constexpr double kTypicalProducts = 20;

}  // namespace gramscope::detail
