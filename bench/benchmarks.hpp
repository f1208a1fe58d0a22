#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <string>

#include "core/job.hpp"
#include "gramscope/gramscope.hpp"

namespace gramscope::bench {

/// Registers `body` under the name "device/name", timed by the wall clock.
benchmark::internal::Benchmark* add(const std::string& device, const std::string& name,
                                    const std::function<void(benchmark::State&, Context&)>& body);

/// Times `work` with the device's queue drained, after one untimed run. The rate of `amount` is
/// reported as `unit`: flop, bytes or another.
void time_stage(benchmark::State& state, detail::Backend& device, const char* unit, double amount,
                const std::function<void()>& work);

/// For a `Precision` given by its number. The label then names the width that runs.
ElementType choose_products(benchmark::State& state, detail::Job& job, std::int64_t mode);

inline double entries(ConstMatrixView view) { return static_cast<double>(view.rows * view.cols); }

/// The largest eigenvalue, from solving for `count` vectors and as many values or all.
double solve(detail::Job& job, ConstMatrixView matrix, Index count, bool all_values);

/// The Gram matrix of a confined walk.
detail::Array walk_like_matrix(detail::Backend& device, Index order);

/// The peak rate of products, and the bandwidth of memory.
void add_limits(const std::string& device);
/// Each primitive of the seam, at the size that the headline jobs give it.
void add_stages(const std::string& device);
/// Whole public calls, with their peak memory.
void add_jobs(const std::string& device);

}  // namespace gramscope::bench
