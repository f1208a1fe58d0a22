// How large panels are. Every loop over panels takes its size from here.
#pragma once

#include <limits>

#include "core/panels.hpp"

namespace gramscope::detail {

/// What a panel holds whole: columns, or rows. Either is called a line below.
enum class Cut : bool { columns, rows };

/// What some work on panels needs, beside what their source does.
struct PanelCost {
  double fixed_bytes = 0;
  double line_bytes = 0;
  Index most_lines = std::numeric_limits<Index>::max();
  /// Work that generates its own panels may gain by taking about this many columns in one call.
  Index call_lines = 0;
  /// Copies of the work may run on several host threads at once.
  bool thread_safe = false;
};

struct PanelPlan {
  Region whole;
  Cut cut = Cut::columns;
  Index lines = 1;   ///< In a panel.
  double bytes = 0;  ///< At the peak.
  /// Panels between two reports of progress.
  Index panels_per_call = 1;
  /// Host threads that each read and reduce panels of their own. With 0, all work on each panel.
  int own_panel_threads = 0;
  double input_bytes = 0;  ///< The part of `bytes` that delivers the panels.

  Tiling tiling() const {
    return cut == Cut::columns ? Tiling::by_columns(whole, lines) : Tiling::by_rows(whole, lines);
  }
  /// The same panels, for a part of the matrix.
  PanelPlan over(Region part) const {
    PanelPlan plan = *this;
    plan.whole = part;
    return plan;
  }
};

/// Throws `too_large` if not even the smallest panel fits.
PanelPlan plan_panels(const DataShape& data, const PanelCost& cost, const Hardware& hardware,
                      Cut cut = Cut::columns);

/// Panels of columns are a multiple of this wide, so that noise and vectors stay aligned.
inline constexpr Index kNarrowestPanel = 16;

}  // namespace gramscope::detail
