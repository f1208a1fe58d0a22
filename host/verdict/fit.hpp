#pragma once

#include <optional>

#include "gramscope/verdict.hpp"
#include "verdict/trajectory.hpp"

namespace gramscope::detail {

/// The simplest adequate process for these rows of the trajectory. Nothing where some process
/// predicts them exactly, so that there is no noise to measure against. A process that goes against
/// `test`, or against the finding for the `whole` run, is not adequate.
std::optional<Fit> fit_process(const Trajectory& trajectory, const std::vector<Index>& rows,
                               const RandomWalkTest& test, const Stretch& whole);

}  // namespace gramscope::detail
