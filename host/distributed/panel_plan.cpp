#include "distributed/panel_plan.hpp"

namespace gramscope::detail {
namespace {

/// With few rows, the work is bound by memory. Then each thread takes panels so narrow that they
/// stay in its cache from the read to the product. Returns their width, or 0 for many rows.
Index cached_panel_width(Index rows) {
  constexpr Index kMostRows = 128;
  constexpr Index kEntries = Index{1} << 17;
  // Fewer columns would make the system calls dear.
  constexpr Index kFewestCols = 1024;
  return rows > kMostRows ? 0 : std::max(kFewestCols, kEntries / rows / 512 * 512);
}

bool threads_can_fetch(const DataShape& data, const Hardware& hardware) {
  return !hardware.has_gpu() && (data.origin == Origin::seekable_source ||
                                 (data.is_resident(hardware) && is_wide(data.type)));
}

}  // namespace

PanelPlan plan_panels(const DataShape& data, const PanelCost& cost, const Hardware& hardware,
                      Cut cut) {
  // Below this many lines, updating a result costs more than its product.
  constexpr double kEfficient = 1024;
  constexpr Index kMostPanelsPerCall = 16;
  constexpr Index kCachedPanelsPerCall = 128;
  const MemoryBudget& budget = hardware.budget;
  const Region whole{0, 0, data.rows, data.cols};
  const bool columns = cut == Cut::columns;
  const Index total = std::min(columns ? whole.cols : whole.rows, cost.most_lines);
  const double input_line_bytes = static_cast<double>(columns ? whole.rows : whole.cols) *
                                  static_cast<double>(panel_entry_bytes(data, hardware));
  const auto input_bytes_for = [&](Index lines) {
    return data.generator_bytes + input_line_bytes * static_cast<double>(lines);
  };
  const auto bytes_for = [&](Index lines) {
    return input_bytes_for(lines) + cost.fixed_bytes + cost.line_bytes * static_cast<double>(lines);
  };
  const auto ideal_bytes = static_cast<double>(hardware.device.ideal_panel_bytes);

  const Index smallest = columns ? kNarrowestPanel : std::min(total, kNormalsPerDraw);
  const Index padding = columns ? 64 : 0;
  budget.require(bytes_for(smallest + padding), "this job, with its smallest panel,");
  const double line_bytes = std::max(input_line_bytes + cost.line_bytes, 1.0);
  const double useful = std::max(ideal_bytes / line_bytes, kEfficient);
  const double fitting = (budget.available() - bytes_for(padding)) / line_bytes;
  const auto most = static_cast<Index>(std::min(useful, fitting));
  const Index multiple = most >= 1024 ? 1024 : smallest;
  const Index lines = std::min(total, std::max(most / multiple * multiple, smallest));

  const Index narrow = cached_panel_width(whole.rows);
  if (cost.thread_safe && columns && narrow > 0 && lines >= 2 * narrow * hardware.threads &&
      threads_can_fetch(data, hardware)) {
    return {.whole = whole,
            .lines = narrow,
            .bytes = bytes_for(narrow) * (hardware.threads + 1),
            .panels_per_call = kCachedPanelsPerCall * hardware.threads,
            .own_panel_threads = hardware.threads};
  }
  // A longer call gives each thread a sum of its own, for which a tight budget has no room.
  const Index most_panels = budget.available() < 4 * ideal_bytes ? 1 : kMostPanelsPerCall;
  return {.whole = whole,
          .cut = cut,
          .lines = lines,
          .bytes = bytes_for(lines),
          .panels_per_call = std::clamp<Index>(cost.call_lines / lines, 1, most_panels),
          .input_bytes = input_bytes_for(lines)};
}

}  // namespace gramscope::detail
