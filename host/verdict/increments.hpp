// The inner products of the steps between a few rows, on the host, for the fit.
#pragma once

#include <vector>

#include "verdict/trajectory.hpp"

namespace gramscope::detail {

/// The m steps between m + 1 chosen rows.
struct Increments {
  Increments(const Trajectory& trajectory, const std::vector<Index>& rows);
  Index count() const { return gram.rows(); }

  Matrix gram;
  std::vector<double> gaps;      ///< In training steps.
  std::vector<double> rounding;  ///< Of the m + 1 rows.
};

/// The table of `RowDifference`s from each of `rows` to the next, unscaled.
Matrix differences_between(const std::vector<Index>& rows);

}  // namespace gramscope::detail
