// Columns that differ in scale. A kernel sees only distances, so the loud ones decide.
#pragma once

#include "features/rows.hpp"

namespace gramscope::detail {

/// Gives each column a mean of 0 and a variance of 1. A constant one becomes 0.
void standardize(Job& job, MatrixView rows);

/// Warns if a few columns hold nearly all the variance, on a scale far above the others'.
void warn_of_loud_columns(Backend& device, Log& log, ConstMatrixView rows);

}  // namespace gramscope::detail
