// The jobs of the benchmark: the input of each, its one public call, and its check.
#pragma once

#include <span>

#include "bench/sizes.hpp"
#include "core/job.hpp"

namespace gramscope::detail {

/// Where a job runs.
struct Testbed {
  Context& context;
  Context& cpu;  ///< For references. It may be `context`.
};

/// A job at one size, with its input on the device. It must not outlive its `Testbed`.
class Workload {
 public:
  virtual ~Workload() = default;

  /// Replaces the last result. Waits.
  virtual const RunInfo& call() = 0;
  /// Of the last result.
  virtual double error() = 0;

  double tolerance = 0;
  double operations = 0;
  double input_bytes = 0;
};

struct WorkloadKind {
  const char* name;
  const char* description;
  BenchSize full_size;
  Shrinking shrinking;
  /// Throws `too_large` for an input that would take over half of the device's budget.
  std::unique_ptr<Workload> (*make)(Testbed, BenchSize);
};

std::span<const WorkloadKind> workload_kinds();

}  // namespace gramscope::detail
