// A trajectory as the inner products of its steps, which is all that the verdict needs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

struct Trajectory {
  Matrix gram;                   ///< Of the centred rows.
  std::vector<double> steps;     ///< Of the rows; rising.
  std::vector<double> motion;    ///< ‖xₜ − xₜ₋₁‖², summed straight from the data; 0 for the first.
  std::vector<double> rounding;  ///< The variance of each row's stored rounding.
  std::vector<double> squared_norms;  ///< Of the rows before centring; NaN where not known.

  Index rows() const { return gram.rows(); }
  double squared_distance(Index i, Index j) const {
    return (gram(i, i) - gram(i, j)) + (gram(j, j) - gram(i, j));
  }
};

/// The m steps between m + 1 chosen rows.
struct Increments {
  Increments(const Trajectory& trajectory, std::vector<Index> chosen);
  Index count() const { return gram.rows(); }

  std::vector<Index> rows;
  Matrix gram;
  std::vector<double> gaps;      ///< In training steps.
  std::vector<double> rounding;  ///< Of the m + 1 rows.
};

struct ValidRows {
  std::vector<Index> rows;
  std::vector<std::string> warnings;
  Index unresolved = 0;  ///< Steps too small for the precision of the Gram matrix.
};

/// Leaves out rows that wholly or partly repeat others, rows that jump away and back, and steps
/// lost in rounding.
ValidRows find_valid_rows(const Trajectory& trajectory,
                          const std::function<std::string(Index)>& name);

}  // namespace gramscope::detail
