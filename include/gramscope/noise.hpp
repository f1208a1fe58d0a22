#pragma once

#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope {

/// Each has mean 0 and variance 1.
enum class NoiseLaw { gaussian, uniform, sign, student_t };

/// The noise of one step. Its covariance is the identity or one of the three below, scaled to a
/// trace of 1. With a full one, the law holds before the dimensions are mixed.
struct Noise {
  NoiseLaw law = NoiseLaw::gaussian;
  double degrees = 5;                  ///< Of `student_t`; above 2.
  std::vector<double> variances = {};  ///< One for each dimension.
  Matrix covariance = {};              ///< Positive semidefinite.
  bool random_covariance = false;      ///< R Rᵀ for a seeded square R of normals.
};

}  // namespace gramscope
