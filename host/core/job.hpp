// The parts of one public call.
#pragma once

#include "core/engine.hpp"
#include "core/log.hpp"
#include "core/progress.hpp"

namespace gramscope {
struct Plan;
}

namespace gramscope::detail {

/// One public call. Only code that directs a whole stage takes all of it; the rest takes the parts
/// that it needs.
class Job {
  const Engine& engine_;
  RuntimeGuard device_guard_;
  RuntimeGuard host_guard_;

 public:
  /// On the context's GPU, if it has one.
  explicit Job(Context& context);
  /// On the plan's device. The log starts with what the plan has to say.
  Job(Context& context, const Plan& plan);

  const Backends backends;
  MemoryBudget budget;
  StopToken stop;
  ProgressMeter progress;
  Log log;

  Backend& device() const { return backends.device; }
  Backend& host() const { return backends.host; }
  /// For the driver alone.
  const ContextOptions& options() const { return engine_.options; }
  /// For planning a stage within what is left of the budget.
  Hardware hardware() const;

  RunInfo finish();

 private:
  Job(const Engine& engine, Backend& device);
};

}  // namespace gramscope::detail
