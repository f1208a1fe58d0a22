// What both the stored and the printed form of a result derive from it.
#pragma once

#include <array>
#include <optional>

#include "gramscope/cluster.hpp"
#include "gramscope/error.hpp"

namespace gramscope::detail {

inline const char* name_of(Orientation orientation) {
  constexpr std::array kNames{"mean-oriented", "covariance-oriented", "balanced", "constant"};
  return kNames.at(static_cast<std::size_t>(orientation));
}

/// Nothing for data that is all zero, or too large for the quadrature.
inline std::optional<Coefficients> coefficients_if_defined(const Activation& activation,
                                                           double tau) {
  try {
    return coefficients(activation, tau);
  } catch (const Error&) {
    return std::nullopt;
  }
}

inline std::vector<Index> cluster_sizes(const ClusterResult& result) {
  std::vector<Index> sizes(result.options.clusters);
  for (const Index label : result.labels) ++sizes.at(label);
  return sizes;
}

}  // namespace gramscope::detail
