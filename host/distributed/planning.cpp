#include "distributed/planning.hpp"

#include <cmath>

#include "backend/gpu_traits.hpp"
#include "core/engine.hpp"
#include "distributed/collectives.hpp"

namespace gramscope::detail {
namespace {

/// Stands for any GPU until one is open. Where the CPU beats this one, CUDA is not started to ask.
Hardware with_best_gpu(Hardware hardware) {
  constexpr GpuSpecification kH100{9, 0, 132, 1.98e9, 2, 3.35e12};
  hardware.device = gpu_traits(kH100);
  if (has_started_gpu()) hardware.device.start_seconds = 0;
  hardware.budget = MemoryBudget({"a GPU", 0x1p38, false, hardware.page_cache_bytes});
  return hardware;
}

double seconds_if_it_fits(const Hardware& hardware, const Estimate& seconds) try {
  return seconds(hardware);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::too_large) throw;
  return HUGE_VAL;
}

Hardware choose_recorded(std::vector<RecordedHardware> devices, bool needs_gpu, int ranks,
                         const Estimate& seconds) {
  for (RecordedHardware& device : devices) device.nominal.ranks = device.measured.ranks = ranks;
  const bool takes_last =
      needs_gpu || gpu_is_faster(devices.back().nominal, devices.front().nominal, seconds);
  return (takes_last ? devices.back() : devices.front()).measured;
}

}  // namespace

bool gpu_is_faster(const Hardware& gpu, const Hardware& cpu, const Estimate& seconds) {
  return seconds_if_it_fits(gpu, seconds) < seconds_if_it_fits(cpu, seconds);
}

Hardware choose_hardware(Context& context, Placement placement, const Estimate& seconds) {
  Engine& engine = context.engine();
  const Team team = placement.shared ? engine.options.team : Team{};
  if (!engine.recorded.empty())
    return choose_recorded(engine.recorded, placement.needs_gpu, team.size, seconds);
  const auto hardware_of = [&](Backend& backend) {
    Hardware hardware = engine.hardware_of(backend);
    hardware.ranks = team.size;
    return hardware;
  };
  // A rank without a choice still takes part in each vote, and never objects.
  const bool has_choice = engine.chooses_device() && !placement.needs_gpu;
  const bool was_started = has_started_gpu();
  const Hardware cpu = hardware_of(*engine.host);
  const bool may_gain =
      !has_choice || (engine.has_found_gpu() && gpu_is_faster(with_best_gpu(cpu), cpu, seconds));
  const bool worth_opening = allreduce_all(team, may_gain);
  Hardware device = has_choice && !worth_opening ? cpu : hardware_of(engine.open_device());
  // CUDA's start is paid for by now, so it no longer counts against the GPU.
  const bool is_faster =
      allreduce_all(team, !has_choice || (device.has_gpu() && gpu_is_faster(device, cpu, seconds)));
  if (device.has_gpu() && !was_started) device.device.start_seconds = kCudaStartSeconds;

  Hardware chosen = has_choice && !is_faster ? cpu : device;
  if (worth_opening) chosen.missed_gpu = engine.missed_gpu;
  chosen.budget.lower_to(std::ranges::min(allgather(team, chosen.budget.available())));
  return chosen;
}

Plan begin_summary(std::string work, const Hardware& hardware, const Arithmetic& arithmetic) {
  Plan summary{.work = std::move(work),
               .device = hardware.name,
               .threads = hardware.threads,
               .ranks = hardware.ranks,
               .precision = arithmetic.precision,
               .product = arithmetic.product_name(),
               .seconds = hardware.device.start_seconds,
               .notes = arithmetic.notes};
  if (!hardware.missed_gpu.empty()) summary.warnings.push_back(hardware.missed_gpu);
  return summary;
}

void add_pass(Plan& summary, Pass pass) {
  if (summary.passes.empty()) {
    summary.panels = pass.panels;
    summary.panel_rows = pass.panel_rows;
    summary.panel_cols = pass.panel_cols;
  }
  summary.passes.push_back(std::move(pass));
}

Pass describe_pass(std::string work, const Arithmetic& arithmetic, const PanelPlan& panels) {
  const Tiling tiling = panels.tiling();
  return {std::move(work), arithmetic.product_name(), tiling.count(), tiling.height(),
          tiling.width()};
}

void raise_memory(Plan& summary, const Hardware& hardware, double bytes, double host_bytes) {
  const double on_device = hardware.budget.reserved() + bytes;
  const double on_host = hardware.budget.reserved_on_host() + host_bytes;
  summary.memory = std::max(summary.memory, hardware.has_gpu() ? on_device : on_device + on_host);
  summary.host_memory =
      hardware.has_gpu() ? std::max(summary.host_memory, on_host) : summary.memory;
}

void describe_input(Plan& summary, const Source& source) {
  summary.inputs.push_back({source.name(), row_names_of(source), source.steps(), source.parts()});
  for (const std::string& text : source.notes()) summary.notes.push_back(escape_controls(text));
  for (const std::string& text : source.warnings())
    summary.warnings.push_back(escape_controls(text));
}

}  // namespace gramscope::detail
