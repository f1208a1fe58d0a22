#pragma once

#include <cmath>

#include "gramscope/pca.hpp"
#include "verdict/flips.hpp"
#include "verdict/trajectory.hpp"

namespace gramscope::detail {

/// Tests and fits the given rows. With `components` it adds their null bands, and compares them.
/// `add_findings` completes it.
Verdict make_verdict(StopToken& stop, const Trajectory& trajectory, const std::vector<Index>& rows,
                     Index dims, const Components* components, const PcaOptions& options);

/// A verdict that only says why there is none.
Verdict no_verdict(std::string reason);

/// Whether one rate describes how the steps shrink or grow, as it does not under most schedules.
inline bool decays_steadily(const Fit& fit, Index rows) {
  return fit.adequate &&
         std::abs(fit.decay) > 4 * std::sqrt(static_cast<double>(rows)) * fit.decay_error;
}

/// The memory that a `Trajectory` and `make_verdict` take on the device: the Gram matrix, the
/// cosines, a float32 band of them, the signs and a batch of flips. The flips of the few rows that
/// the host judges take about 3 MB, and are not counted.
inline double verdict_bytes(Index rows) {
  if (rows <= kMostRowsJudgedOnHost) return 3 * bytes_of(rows, rows);
  return 2.5 * bytes_of(rows, rows) + bytes_of(1, RandomSigns::capacity(rows)) / 2 +
         bytes_of(flip_scratch_rows(rows), rows);
}

}  // namespace gramscope::detail
