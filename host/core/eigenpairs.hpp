// Leading eigenpairs, by a dense or an iterative solver, and the check that every result passes.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/backends.hpp"
#include "core/budget.hpp"
#include "core/solver_plan.hpp"

namespace gramscope::detail {

struct Eigenpairs {
  std::vector<double> values;  ///< Descending; there may be more of them than vectors.
  Array vectors;               ///< Unit rows, where the matrix lies.
  double residual = 0;         ///< The largest ‖Au − λu‖ / λ₁.
  double trace = 0;  ///< Of the matrix, from `leading_eigenpairs` and `batched_eigenpairs`.
};

/// out = in · A for a symmetric A, on the device. Vectors are rows.
using Operator = std::function<void(ConstMatrixView in, MatrixView out)>;

Operator product_with(Backend& backend, ConstMatrixView symmetric);

struct KrylovPlan {
  Index order = 0;
  Index wanted = 0;
  Index block = 0;          ///< Vectors in each product.
  Index basis = 0;          ///< Vectors kept before a restart; at least three blocks.
  double tolerance = 1e-8;  ///< On ‖Au − λu‖ / λ.
  int most_products = 200;
  /// This many of the last wanted pairs are needed for their values alone, and only roughly.
  Index rough = 0;

  static KrylovPlan for_stored_matrix(Index order, Index wanted);
  /// False where the basis is so large a part of the space that a dense solver is better.
  bool worthwhile() const { return 2 * basis <= order; }
  /// The residual that pair k may have, among these descending values.
  double allowed_residual(Index k, const std::vector<double>& values) const;
  double bytes() const { return bytes_of(3 * basis + 3 * block, order); }
};

/// Block Lanczos with full reorthogonalisation and thick restarts. `scale` is of the order of the
/// largest eigenvalue. Returns nothing if it has not converged after `most_products`.
std::optional<Eigenpairs> krylov_eigenpairs(const Backends& backends, const Operator& apply,
                                            double scale, const KrylovPlan& plan,
                                            const ProgressCallback& progress);

/// Subspace iteration with a Chebyshev filter, for a stored positive semidefinite matrix with this
/// trace. It takes more products than Lanczos, but waits for the host only between long runs of
/// them. Returns nothing if it has not converged after `most_products`.
std::optional<Eigenpairs> chebyshev_eigenpairs(const Backends& backends, ConstMatrixView symmetric,
                                               double trace, const KrylovPlan& plan,
                                               const ProgressCallback& progress);

/// By Lanczos, after the filter if `filters`.
std::optional<Eigenpairs> iterate_on_stored(const Backends& backends, ConstMatrixView symmetric,
                                            double trace, const KrylovPlan& plan, bool filters,
                                            const ProgressCallback& progress);

/// Of a stored positive semidefinite matrix. Throws `failed` unless they pass `check_eigenpairs`.
/// `budget` is for the dense solver, should it have to take over from an iteration.
Eigenpairs leading_eigenpairs(const Backends& backends, ConstMatrixView symmetric,
                              const SolverPlan& solver, const MemoryBudget& budget,
                              const ProgressCallback& progress);

struct BatchedEigenpairs {
  std::vector<Eigenpairs> each;  ///< Without their vectors.
  Array vectors;                 ///< A stack.
};

/// The same with all values and `count` vectors, for a stack of matrices of an order up to
/// `largest_batched_eigh`. Their number adds no waits.
BatchedEigenpairs batched_eigenpairs(Backend& device, ConstMatrixView stack, Index count,
                                     const ProgressCallback& progress);

/// Sets `residual`. Throws `failed` if it exceeds `tolerance` or the vectors are not orthonormal.
void check_eigenpairs(Backend& device, const Operator& apply, double tolerance, Eigenpairs& pairs);

/// Returns |value − expected| / expected, and throws `failed` if that exceeds `tolerance`.
double check_agreement(const char* what, double value, double expected, double tolerance);

/// Flips columns so that the first entry above a tenth of the largest magnitude is positive.
/// The largest itself would not do: both ends of a cosine tie for it.
void fix_signs(Matrix& columns);

Matrix transposed(const Matrix& matrix);

}  // namespace gramscope::detail
