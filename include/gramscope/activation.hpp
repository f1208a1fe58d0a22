#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>

#include "gramscope/export.hpp"

namespace gramscope {

/// The nonlinearity σ of a random-feature map.
struct GRAMSCOPE_API Activation {
  enum class Kind {
    linear,
    relu,
    abs,
    leaky_relu,  ///< ς₊ max(t, 0) + ς₋ max(−t, 0), with parameters ς₊, ς₋
    step,
    sign,
    quadratic,  ///< ς₂ t² + ς₁ t + ς₀, with parameters ς₂, ς₁, ς₀
    cos,
    sin,
    erf,
    gauss,  ///< exp(−t²/2)
    rbf,    ///< sin + cos, whose kernel is exp(−‖x − y‖²/2)
    tanh,
    gelu,
    silu,
  };

  Kind kind = Kind::relu;
  std::array<double, 3> parameters = {};

  /// From such as "relu", "leaky-relu:1,-0.1" or "quadratic:1,0,-1". Throws `invalid_input`.
  static Activation parse(std::string_view text);
  /// What `parse` takes back.
  std::string name() const;
  double operator()(double t) const;
};

/// What a kernel of high-dimensional data can tell apart.
enum class Orientation { mean, covariance, balanced, constant };

/// The weights in the asymptotic equivalent, for data of mean squared norm τ.
struct Coefficients {
  double d0 = 0;  ///< Of the identity, which only shifts the spectrum.
  double d1 = 0;  ///< Of the data's Gram matrix, which carries the class means.
  double d2 = 0;  ///< Of the term that carries the class covariances.
  Orientation orientation = Orientation::constant;
};

/// In closed form, except for tanh, gelu and silu. Throws `invalid_input` unless τ is positive.
GRAMSCOPE_API Coefficients coefficients(const Activation& activation, double tau = 1);

/// By adaptive quadrature over ±12 deviations, to about 1e-10. σ may have kinks and jumps.
GRAMSCOPE_API Coefficients coefficients_by_quadrature(const std::function<double(double)>& sigma,
                                                      double tau = 1);

}  // namespace gramscope
