#pragma once

#include "gramscope/sweep.hpp"

namespace gramscope::detail {

/// Fills in the means, deviations and band of the members' eigenvalues.
void describe_spread(Ensemble& ensemble);

}  // namespace gramscope::detail
