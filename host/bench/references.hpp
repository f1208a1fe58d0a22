// The error of a job's result, by methods that the job does not use and that cost less than it
// does. Each throws `failed` for a result that is incomplete or beyond all measure.
#pragma once

#include "core/job.hpp"
#include "gramscope/cluster.hpp"
#include "gramscope/sweep.hpp"

namespace gramscope::detail {

/// For each leading pair (λ, u), it applies the centred Gram matrix G to u in float64 without
/// forming it. The error is the larger of |uᵀGu/λ − 1| and ‖Gu − λu‖/2λ₁, since a vector's bound
/// is twice its value's. `data` lies on the job's device.
double components_error(Job& job, ConstMatrixView data, const Components& result);

/// The same for a walk with nothing but an alpha, whose noise is drawn again.
double simulation_error(Job& job, const SimulationResult& result);

/// The worst relative error of all eigenvalues of the first, the middle and the last member,
/// against the Gram matrices of their trajectories, which `cpu` forms in float64.
double ensemble_error(Context& cpu, const Ensemble& ensemble);

/// Some rows of a float32 kernel against the arc-cosine formula, relative to √(Φᵢᵢ Φⱼⱼ). `data` is
/// float32 on the host.
double relu_kernel_error(const Backends& backends, ConstMatrixView data, ConstMatrixView kernel);

/// The share of rows in the wrong cluster, where row i was drawn from class i mod `classes`.
double clustering_error(const ClusterResult& result, Index classes);

/// Throws unless the verdict on a random walk with steps of length 1 is whole, and finds that
/// length.
void check_unit_walk_verdict(const Verdict& verdict);

}  // namespace gramscope::detail
