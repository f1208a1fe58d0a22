#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

/// The best of several runs of k-means++ on the rows. Clusters are numbered in order of first
/// appearance. `between_steps` may throw.
std::vector<Index> kmeans(const Matrix& points, Index clusters, std::uint64_t seed,
                          const std::function<void(double)>& between_steps);

}  // namespace gramscope::detail
