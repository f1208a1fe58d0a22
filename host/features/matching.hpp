#pragma once

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

/// The largest sum of entries of which no two share a row or a column. None may be negative.
double best_matching(const Matrix& weights);

}  // namespace gramscope::detail
