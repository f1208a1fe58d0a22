#include "core/job.hpp"

#include <array>

#include "core/text.hpp"

namespace gramscope::detail {

Job::Job(Context& context)
    : engine_(context.engine()),
      device_guard_(engine_.device->runtime()),
      host_guard_(engine_.host->runtime()),
      backends{*engine_.device, *engine_.host, engine_.options.threads},
      budget(backends, engine_.options),
      stop(engine_.options),
      progress(device().runtime(), stop) {
  if (!engine_.why_no_gpu.empty())
    log.warn(Topic::device, "running on the CPU, because " + engine_.why_no_gpu);
}

void Job::stop_if_dry_run(Plan plan) const {
  if (!engine_.dry_run) return;
  plan.memory += budget.reserved();
  plan.device = device().name();
  plan.threads = backends.threads;
  plan.ranks = team().size;
  throw DryRun{std::move(plan)};
}

RunInfo Job::finish() {
  RunInfo run{device().name(), backends.threads, log.precision, progress.finish(), {}, {}};
  log.write_to(run);
  return run;
}

void Log::reads(const std::vector<std::string>& files) {
  std::error_code ignored;
  for (const std::string& file : files) inputs_.push_back(std::filesystem::absolute(file, ignored));
}

void Log::write_to(RunInfo& run) const {
  run.inputs = inputs_;
  constexpr std::array kTypeNames{"float64", "float32", "bfloat16", "float16"};
  for (const auto& [severity, topic, text] : diagnostics_)
    (severity == Severity::note ? run.notes : run.warnings).push_back(escape_controls(text));
  for (const auto& [type, split] : products_) {
    run.product += fmt::format("{}{}{}", run.product.empty() ? "" : " and ", split ? "split " : "",
                               kTypeNames.at(static_cast<std::size_t>(type)));
  }
}

void Backends::check_view(ConstMatrixView view, const std::string& name) const {
  if (view.rows < 0 || view.cols < 0 || view.stride < view.cols) {
    reject("{} has {} rows, {} columns and a stride of {}, which is no matrix", name, view.rows,
           view.cols, view.stride);
  }
  if (view.data == nullptr && view.rows > 0 && view.cols > 0) reject("{} is a null pointer", name);
  if (view.space == MemorySpace::device && !has_gpu())
    reject("{} lies on a GPU, but the context runs on {}", name, device.name());
}

}  // namespace gramscope::detail
