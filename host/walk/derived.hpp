// What both the stored and the printed form of a simulation derive from it.
#pragma once

#include <array>
#include <numbers>
#include <string>

#include "gramscope/regression.hpp"

namespace gramscope::detail {

inline const char* name_of(NoiseLaw law) {
  constexpr std::array kNames{"gaussian", "uniform", "sign", "student-t"};
  return kNames.at(static_cast<std::size_t>(law));
}

inline const char* name_of(const Curvatures& curvatures) {
  if (curvatures.law == Curvatures::Law::none) return curvatures.values.empty() ? "equal" : "given";
  return curvatures.law == Curvatures::Law::uniform ? "uniform" : "log-uniform";
}

inline const char* covariance_name(const Noise& noise) {
  if (noise.random_covariance) return "random";
  if (noise.covariance.rows() > 0) return "full";
  return noise.variances.empty() ? "isotropic" : "diagonal";
}

/// The decimal logarithm of the chance that the settled walk is within half its critical radius.
inline std::optional<double> log10_return_probability(const SimulationResult& result) {
  const std::optional<double> radius = result.prediction.critical_radius;
  const auto chance = radius ? log_return_probability(result.walk, *radius / 2) : std::nullopt;
  return chance ? std::optional(*chance / std::numbers::ln10) : std::nullopt;
}

/// The squared cosine between the scores of component k in two runs of equal length.
inline double score_overlap(const Matrix& one, const Matrix& other, Index k) {
  double cross = 0, first = 0, second = 0;
  for (Index row = 0; row < one.rows(); ++row) {
    cross += one(row, k) * other(row, k);
    first += one(row, k) * one(row, k);
    second += other(row, k) * other(row, k);
  }
  return first > 0 && second > 0 ? cross / first * cross / second : 0;
}

}  // namespace gramscope::detail
