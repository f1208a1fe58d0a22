#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gramscope/pca.hpp"

namespace gramscope {

/// From x₀ = v₀ = 0, for t = 1..steps, with noise ξ of variance 1/dims in each dimension:
///
///     vₜ = momentum · vₜ₋₁ − alpha · xₜ₋₁ + exp(−decay (t − 1)) ξₜ + μ        xₜ = xₜ₋₁ + vₜ
///
/// μ has length `drift` and points along (1, …, 1). The seed alone fixes the noise: panel size,
/// threads, precision and device change it by rounding only.
struct Walk {
  Index steps = 0;
  Index dims = 0;
  double alpha = 0;
  double momentum = 0;
  double drift = 0;
  double decay = 0;
  std::uint64_t seed = 0;
};

/// What theory expects as dims → ∞.
struct Prediction {
  /// The K leading eigenvalues, exact at this number of steps.
  std::vector<double> eigenvalues;
  double total_variance = 0;
  Matrix scores;
  std::vector<double> explained_variance_ratio;
  std::vector<double> cosine_content;
  /// All steps − 1 eigenvalues by the large-n formulas; empty with drift or decay, which have none.
  std::vector<double> asymptotic_eigenvalues;
  /// r_c, the distance from the minimum at which a confined walk settles; n_c is its square.
  std::optional<double> critical_radius;
};

struct SimulationResult : Components {
  Walk walk;
  PcaOptions options;
  Prediction prediction;
  RunInfo run;
};

/// Simulates the walk and runs exact PCA on it, without ever holding the trajectory. Waits for the
/// result. Throws as `pca` does, and `invalid_input` for a process that diverges.
GRAMSCOPE_API SimulationResult simulate(Context& context, const Walk& walk,
                                        const PcaOptions& options = {});

/// Overwrites `out`, steps × dims of float32 or float64 on the host or the context's device, with
/// x₁ … xₙ. For a device matrix it does not wait for the stream.
GRAMSCOPE_API void generate_trajectory(Context& context, const Walk& walk, MatrixView out);

/// The prediction for up to `components` components, at O(steps) cost each.
GRAMSCOPE_API Prediction predict(const Walk& walk, Index components = 10);

}  // namespace gramscope
