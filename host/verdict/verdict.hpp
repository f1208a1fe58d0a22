#pragma once

#include <cmath>

#include "backend/array.hpp"
#include "core/progress.hpp"
#include "gramscope/pca.hpp"
#include "verdict/increments.hpp"

namespace gramscope::detail {

/// Tests and fits the given rows. With `components` it adds their null bands, and compares them.
/// `add_findings` completes it.
Verdict make_verdict(Backend& host, StopToken& stop, const Trajectory& trajectory,
                     const std::vector<Index>& rows, Index dims, const Components* components,
                     const PcaOptions& options);

/// A verdict that only says why there is none.
Verdict no_verdict(std::string reason);

/// Whether one rate describes how the steps shrink or grow, as it does not under most schedules.
inline bool decays_steadily(const Fit& fit, Index rows) {
  return fit.adequate &&
         std::abs(fit.decay) > 4 * std::sqrt(static_cast<double>(rows)) * fit.decay_error;
}

/// The host memory that a `Trajectory` and `make_verdict` take.
inline double verdict_bytes(Index rows) { return 3 * bytes_of(rows, rows); }

}  // namespace gramscope::detail
