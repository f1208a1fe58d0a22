// What stands behind a Context, and the parts of one public call.
#pragma once

#include <memory>
#include <string>

#include "core/budget.hpp"
#include "core/log.hpp"
#include "core/progress.hpp"

namespace gramscope::detail {

struct Engine {
  ContextOptions options;
  std::shared_ptr<Backend> host;
  std::shared_ptr<Backend> device;  ///< The same object where there is no GPU.
  std::string why_no_gpu;           ///< Set where "auto" found a GPU that it could not use.
  bool dry_run = false;
};

/// Carries a plan out of the caller's own function, which `gramscope::plan` promises to stop.
struct DryRun {
  Plan plan;
};

/// One public call. Only code that directs a whole stage takes all of it; the rest takes the parts
/// that it needs.
class Job {
  const Engine& engine_;
  RuntimeGuard device_guard_;
  RuntimeGuard host_guard_;

 public:
  explicit Job(Context& context);

  const Backends backends;
  MemoryBudget budget;
  StopToken stop;
  ProgressMeter progress;
  Log log;

  Backend& device() const { return backends.device; }
  Backend& host() const { return backends.host; }
  const Team& team() const { return engine_.options.team; }
  const Restart& restart() const { return engine_.options.restart; }

  /// For a public function, between planning its work and starting it. The plan's memory is what it
  /// needs beside the budget's reservations.
  void stop_if_dry_run(Plan plan) const;
  RunInfo finish();
};

}  // namespace gramscope::detail
