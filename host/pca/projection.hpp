#pragma once

#include <cstdint>

#include "share/shared_sum.hpp"

namespace gramscope::detail {

struct Projection {
  Array rows;                    ///< n × D, centred.
  std::vector<double> rounding;  ///< The variance of each original row's stored rounding.
};

/// X R / √D for a seeded Gaussian R, which is generated a block at a time. The result's memory is
/// set aside in the job.
Projection project(Job& job, SharedSum& shared, Panels& panels, Index dims, ElementType products,
                   std::uint64_t seed);

}  // namespace gramscope::detail
