#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gramscope/activation.hpp"
#include "gramscope/context.hpp"

namespace gramscope {

/// Rows μ/√p + ω in p dimensions, with ω ~ N(0, C/p). C is `scale` times either `covariance`, or
/// √(variancesᵢ variancesⱼ) · toeplitz^|i − j|.
struct MixtureClass {
  Index rows = 0;
  std::vector<double> mean = {};  ///< μ; entries left out at the end are zero.
  double scale = 1;
  std::vector<double> variances = {};  ///< p of them, or none for ones.
  double toeplitz = 0;
  Matrix covariance = {};  ///< p × p and positive semidefinite, or empty.
};

struct Mixture {
  Index dims = 0;
  std::vector<MixtureClass> classes;
  std::uint64_t seed = 0;
};

/// What separates K classes, with C° the covariance averaged over all rows.
struct ClassStatistics {
  Matrix means;                      ///< K × p: Mᵀ, one μ a row.
  std::vector<double> t;             ///< tr(Cₐ − C°)/√p
  Matrix s;                          ///< K × K: tr(Cₐ C_b)/p
  double tau = 0;                    ///< tr(C°)/p
  double mean_separation = 0;        ///< ‖MᵀM‖
  double covariance_separation = 0;  ///< ‖ttᵀ + 2S‖
};

struct MixtureSample {
  Matrix data;                 ///< The classes one after another.
  std::vector<Index> labels;   ///< From 0.
  ClassStatistics statistics;  ///< Of the model, not of this draw.
  std::uint64_t seed = 0;
  RunInfo run;
};

/// Throws `invalid_input` for a class that is not well defined, and `too_large`.
GRAMSCOPE_API MixtureSample draw_mixture(Context& context, const Mixture& mixture);

/// From each class's sample mean and covariance. `labels` run from 0 to K − 1, and all occur.
GRAMSCOPE_API ClassStatistics estimate_statistics(Context& context, ConstMatrixView data,
                                                  std::span<const Index> labels);

/// Φ̃ = d₁ XXᵀ + d₂ UBUᵀ + d₀ I for host data. Once both are centred, it approaches Φ in the
/// spectral norm as rows and dimensions grow together.
GRAMSCOPE_API Matrix asymptotic_kernel(Context& context, const Matrix& data,
                                       std::span<const Index> labels,
                                       const ClassStatistics& statistics,
                                       const Coefficients& coefficients);

}  // namespace gramscope
