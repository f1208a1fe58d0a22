#pragma once

#include <string>

#include "core/job.hpp"
#include "gramscope/activation.hpp"

namespace gramscope::detail {

/// The choice looks at no more rows than this.
inline constexpr Index kLargestChoiceSample = 1500;

struct Choice {
  Activation activation;
  std::string reason;
};

/// Picks the activation for clustering these rows. It is never given their labels.
Choice choose_activation(Job& job, ConstMatrixView rows, Index clusters, std::uint64_t seed);

}  // namespace gramscope::detail
