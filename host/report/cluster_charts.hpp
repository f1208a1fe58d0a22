#pragma once

#include "gramscope/cluster.hpp"
#include "report/chart.hpp"

namespace gramscope::detail {

/// One eigenvector, with the rows sorted by class, or by cluster where there are no labels.
Chart eigenvector_chart(const ClusterResult& result, Index component);

/// The second eigenvector against the first.
Chart scatter_chart(const ClusterResult& result);

/// Counts of `values` in equal bins.
Series histogram_of(const std::vector<double>& values, std::string label, int colour);

}  // namespace gramscope::detail
