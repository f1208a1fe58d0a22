#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <string>

#include "gramscope/gramscope.hpp"

namespace gramscope::bench {

/// Registers `body` under the name "device/name", timed by the wall clock.
benchmark::internal::Benchmark* add(const std::string& device, const std::string& name,
                                    const std::function<void(benchmark::State&, Context&)>& body);

/// Each primitive of the seam, at the size that the headline jobs give it.
void add_stages(const std::string& device);
/// Whole public calls, with their peak memory.
void add_jobs(const std::string& device);

}  // namespace gramscope::bench
