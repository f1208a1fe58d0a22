// The ideal Gram matrix of a walk, and the two ways to its leading eigenpairs.
#pragma once

#include "backend/backend.hpp"
#include "core/statistics.hpp"
#include "walk/modes.hpp"

namespace gramscope::detail {

using Vector = std::vector<double>;

/// One mode's part in the Gram matrix as d → ∞: C L diag(variances) Lᵀ C + path pathᵀ.
struct IdealMode {
  IdealMode(const Walk& walk, const Modes& modes, const Mode& mode);

  Recurrence recurrence;
  Vector variances;  ///< Of the noise at each step.
  Vector path;       ///< Without noise, and centred.
};

/// `predict` within a job, which can stop it.
Prediction predict_on(Backend& host, const Walk& walk, Index components,
                      const ProgressCallback& progress);

struct IdealEigenpairs {
  Vector values;
  Matrix vectors;  ///< Unit rows.
};

/// For one mode, however close together the eigenvalues lie. `trace` is their sum.
IdealEigenpairs eigenpairs_by_bisection(const IdealMode& model, Index count, double trace);

/// What that allocates beside its result.
double bisection_bytes(Index steps, Index count);

/// The eigenvalue of one rank, counted from 0, to about 1e-4. It must lie between the bounds.
double eigenvalue_between(const IdealMode& model, Index rank, double low, double high);

}  // namespace gramscope::detail
