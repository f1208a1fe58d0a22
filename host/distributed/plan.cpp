#include "distributed/plan.hpp"

namespace gramscope::detail {
namespace {

/// With few rows, the work is bound by memory. Then each thread takes panels so narrow that they
/// stay in its cache from the read to the product. Returns their width, or 0 for many rows.
Index worker_width(Index rows) {
  constexpr Index kMostRows = 128;
  constexpr Index kEntries = Index{1} << 17;
  // Fewer columns would make the system calls dear.
  constexpr Index kFewestCols = 1024;
  return rows > kMostRows ? 0 : std::max(kFewestCols, kEntries / rows / 512 * 512);
}

}  // namespace

PanelPlan plan_panels(const Panels& source, const PanelCost& cost, const MemoryBudget& budget,
                      const Backends& backends, Cut cut) {
  // Below this many lines, updating a result costs more than its product.
  constexpr double kEfficient = 1024;
  constexpr Index kMostPanelsPerCall = 16;
  constexpr Index kWorkerPanelsPerCall = 128;
  const Region whole = source.whole();
  const bool columns = cut == Cut::columns;
  const Index total = std::min(columns ? whole.cols : whole.rows, cost.most_lines);
  const double fixed = cost.fixed_bytes + source.fixed_bytes();
  const double line_bytes =
      cost.line_bytes + static_cast<double>(columns ? whole.rows : whole.cols) *
                            static_cast<double>(source.bytes_per_entry());
  const auto bytes_for = [&](Index lines) {
    return fixed + line_bytes * static_cast<double>(lines);
  };
  const auto ideal = static_cast<double>(backends.device.traits().ideal_panel_bytes);

  const Index smallest = columns ? kNarrowestPanel : std::min(total, kNormalsPerDraw);
  const Index padding = columns ? 64 : 0;
  budget.require(bytes_for(smallest + padding), "this job, with its smallest panel,");
  const double divisor = std::max(line_bytes, 1.0);
  const auto size = static_cast<Index>(std::min(
      std::max(ideal / divisor, kEfficient), (budget.available() - bytes_for(padding)) / divisor));
  const Index step = size >= 1024 ? 1024 : smallest;
  const Index lines = std::min(total, std::max(size / step * step, smallest));

  const Index narrow = worker_width(whole.rows);
  if (cost.thread_safe && narrow > 0 && lines >= 2 * narrow * backends.threads &&
      !backends.has_gpu() && source.can_fetch()) {
    return {whole,
            cut,
            narrow,
            bytes_for(narrow) * (backends.threads + 1),
            kWorkerPanelsPerCall * backends.threads,
            backends.threads};
  }
  // A longer call gives each thread a sum of its own, for which a tight budget has no room.
  const Index most_panels = budget.available() < 4 * ideal ? 1 : kMostPanelsPerCall;
  return {whole, cut, lines, bytes_for(lines),
          std::clamp<Index>(cost.call_lines / lines, 1, most_panels)};
}

}  // namespace gramscope::detail
