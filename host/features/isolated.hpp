#pragma once

#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

/// How many of the first `most` eigenvalues stand apart from the bulk that follows them.
Index count_isolated(const std::vector<double>& values, Index most, Index rows);

}  // namespace gramscope::detail
