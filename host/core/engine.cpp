#include "core/engine.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace gramscope::detail {

Job::Job(Context& context) : engine_(context.engine()) {
  // The rest is for libraries, stacks and small arrays.
  constexpr double kUsableShare = 0.9;
  device().enter();
  try {
    budget_ = kUsableShare * static_cast<double>(device().free_memory());
    run.device = device().name();
    if (device().space() == MemorySpace::host) budget_ /= team().local_size;
  } catch (...) {
    device().leave();
    throw;
  }
  host().enter();
  if (engine_.options.memory > 0) {
    // What the caller's pool holds does not show as free.
    const bool pooled = engine_.options.allocator.allocate && device().space() != MemorySpace::host;
    const auto allowed = static_cast<double>(engine_.options.memory);
    budget_ = pooled ? allowed : std::min(budget_, allowed);
  }
  run.threads = threads();
  if (!engine_.why_no_gpu.empty()) {
    run.warnings.push_back("running on the CPU, because " + engine_.why_no_gpu);
  }
}

Job::~Job() {
  host().leave();
  device().leave();
}

void Job::announce(Plan plan) const {
  if (!engine_.planning) return;
  plan.memory += set_aside_;
  plan.device = run.device;
  plan.threads = threads();
  plan.ranks = team().size;
  throw Planned{std::move(plan)};
}

void Job::require(double bytes, const std::string& what, const std::string& advice) const {
  bytes += set_aside_;
  if (bytes <= budget_) return;
  const bool limited = budget_ == static_cast<double>(engine_.options.memory);
  throw Error(ErrorKind::too_large,
              fmt::format("{} needs {} of memory, but {} {} on {}{}{}", what, format_bytes(bytes),
                          limited ? "--memory allows" : "there is room for", format_bytes(budget_),
                          run.device, advice.empty() ? "" : "; ", advice));
}

void Job::set_aside(double bytes, const std::string& what) {
  require(bytes, what);
  set_aside_ += bytes;
}

void Job::set_aside_on_host(double bytes, const std::string& what) {
  if (device().space() == MemorySpace::host) return set_aside(bytes, what);
  if (const Index free = host().free_memory() / team().local_size;
      bytes > static_cast<double>(free)) {
    throw Error(ErrorKind::too_large, fmt::format("{} needs {} of host memory, but {} is free",
                                                  what, format_bytes(bytes), format_bytes(free)));
  }
}

Index Job::panel_size(Index total, double line_bytes, double reserved) const {
  constexpr Index kNarrowest = 16;
  constexpr double kPadding = 64;
  // Below this, updating the result costs more than the product, so it outranks the ideal size.
  constexpr double kEfficient = 1024;
  require(reserved + (kNarrowest + kPadding) * line_bytes, "this job, with its smallest panel,");
  const double ideal = static_cast<double>(device().ideal_panel_bytes()) / line_bytes;
  const double fitting = (spare_bytes() - reserved) / line_bytes - kPadding;
  const auto size = static_cast<Index>(std::min(std::max(ideal, kEfficient), fitting));
  const Index step = size >= 1024 ? 1024 : kNarrowest;
  return std::min(total, std::max(size / step * step, kNarrowest));
}

void Job::begin(std::string stage) {
  if (!stage_.empty()) {
    device().wait();
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - stage_start_;
    auto timing = std::ranges::find(run.timings, stage_, &Timing::stage);
    if (timing == run.timings.end()) timing = run.timings.insert(timing, {stage_, 0});
    timing->seconds += spent.count();
  }
  stage_ = std::move(stage);
  stage_start_ = std::chrono::steady_clock::now();
  if (!stage_.empty()) report(0);
}

void Job::report(double fraction) {
  fraction_ = (part_.index + fraction) / part_.count;
  check_interrupt();
}

void Job::check_interrupt() {
  if (restart().request) request = std::max(request, restart().request());
  const auto& progress = engine_.options.progress;
  if ((progress && !progress({part_.stage.empty() ? stage_ : part_.stage, fraction_})) ||
      (request == SaveRequest::save_and_stop && !can_save)) {
    throw Error(ErrorKind::interrupted, "interrupted");
  }
}

RunInfo Job::finish() {
  begin("");
  return std::move(run);
}

void Job::check_view(ConstMatrixView view, const std::string& name) const {
  if (view.rows < 0 || view.cols < 0 || view.stride < view.cols) {
    reject("{} has {} rows, {} columns and a stride of {}, which is no matrix", name, view.rows,
           view.cols, view.stride);
  }
  if (view.data == nullptr && view.rows > 0 && view.cols > 0) reject("{} is a null pointer", name);
  if (view.space == MemorySpace::device && device().space() != MemorySpace::device) {
    reject("{} lies on a GPU, but the context runs on {}", name, run.device);
  }
}

}  // namespace gramscope::detail
