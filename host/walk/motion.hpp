// Lengths and angles along a simulated walk.
#pragma once

#include "walk/noise_gram.hpp"
#include "walk/trajectory.hpp"

namespace gramscope::detail {

/// Sets `motion` and `lag_cosines` from the Gram matrix, which it overwrites.
void measure_motion(Backend& device, const WalkGram& gram, SimulationResult& result);

/// From the trajectory, for more steps than dimensions.
Motion measure_motion(WalkPanels& panels);

Motion predict_motion(const Walk& walk, const Modes& modes);

}  // namespace gramscope::detail
