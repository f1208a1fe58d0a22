#pragma once

#include "backend/array.hpp"
#include "core/progress.hpp"
#include "gramscope/pca.hpp"
#include "verdict/increments.hpp"

namespace gramscope::detail {

/// Tests and fits the given rows. With `components` it adds their null bands, and compares them.
Verdict make_verdict(Backend& host, StopToken& stop, const Trajectory& trajectory,
                     const std::vector<Index>& rows, Index dims, const Components* components,
                     std::uint64_t seed);

/// A verdict that only says why there is none.
Verdict no_verdict(std::string reason);

/// The host memory that a `Trajectory` and `make_verdict` take.
inline double verdict_bytes(Index rows) { return 2.5 * bytes_of(rows, rows); }

}  // namespace gramscope::detail
