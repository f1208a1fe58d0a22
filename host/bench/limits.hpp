// What a device can do at most. Each figure is that of the best call, since whatever disturbs one
// would flatter every share of it. The work grows until a call takes `seconds`, or nothing is
// gained.
#pragma once

#include "core/job.hpp"
#include "gramscope/bench.hpp"

namespace gramscope::detail {

/// FLOP/s in a type that the job's device multiplies.
double product_limit(Job& job, ElementType type, double seconds);

/// Bytes a second of a copy on the device, counting both those read and those written.
double copy_limit(Job& job, double seconds);

/// Fills in the rates and the bandwidths.
void measure_limits(Job& job, double seconds, DeviceLimits& limits);

/// The rate for the coarsest type that a `RunInfo::product` names.
double limit_for(const DeviceLimits& limits, std::string_view product);

/// Nominal traits, with each figure that was measured in place of its own.
Traits with_limits(Traits traits, const DeviceLimits& limits);

template <class Call>
double seconds_of_call(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return seconds_since(start);
}

}  // namespace gramscope::detail
