#pragma once

#include "pca/gram.hpp"

namespace gramscope::detail {

/// The d × d centred Gram matrix of the columns, for more rows than columns, and their means.
/// Without prewhitening only float64 keeps the small eigenvalues, so products are always float64.
struct Covariance {
  CentredGram gram;
  Array means;
};
Covariance sum_covariance(const Backends& backends, ProgressMeter& progress, Panels& panels,
                          const Tiling& blocks);

}  // namespace gramscope::detail
