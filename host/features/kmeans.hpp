#pragma once

#include <cstdint>
#include <vector>

#include "backend/backend.hpp"

namespace gramscope::detail {

/// The best of several runs of greedy k-means++ on the rows. Clusters are numbered in order of
/// first appearance.
std::vector<Index> kmeans(Backend& device, const Matrix& points, Index clusters, std::uint64_t seed,
                          const ProgressCallback& progress);

}  // namespace gramscope::detail
