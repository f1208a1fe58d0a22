// A run as the verdict sees it: the Gram matrix of its rows, and a few numbers for each.
#pragma once

#include <vector>

#include "core/backends.hpp"

namespace gramscope::detail {

/// Up to here the verdict's many small operations are not worth a GPU's launches and waits.
inline constexpr Index kMostRowsJudgedOnHost = 128;

/// A copy of the Gram matrix of the centred rows, on the backend that judges it. The host holds
/// only a band along the diagonal, and fetches what else it asks for.
class RowGram {
 public:
  RowGram(const Backends& backends, ConstMatrixView centred);

  Backend& backend() const { return *backend_; }
  ConstMatrixView view() const { return rows_of(matrix_, 0, rows()); }
  Index rows() const { return matrix_.cols; }

  double diagonal(Index i) const { return band_(i, 0); }
  /// Waits.
  std::vector<double> row(Index i) const {
    return download_values(*backend_, rows_of(matrix_, i, 1));
  }
  /// Beyond the band it may wait, but seldom while `i` stays and `j` counts up.
  double squared_distance(Index i, Index j) const { return squared_distance(i, j, entry(i, j)); }
  /// Given the entry (i, j).
  double squared_distance(Index i, Index j, double product) const {
    return (diagonal(i) - product) + (diagonal(j) - product);
  }

 private:
  double entry(Index i, Index j) const;

  Backend* backend_;
  Array matrix_;
  Matrix band_;  ///< Row i holds the entries (i, i), (i, i + 1) and so on.
  /// The piece of a row that was fetched last.
  mutable struct {
    Index row = 0, first = 0;
    std::vector<double> entries;
  } fetched_;
};

struct Trajectory {
  RowGram gram;
  std::vector<double> steps;     ///< Of the rows; rising.
  std::vector<double> motion;    ///< ‖xₜ − xₜ₋₁‖², summed straight from the data; 0 for the first.
  std::vector<double> rounding;  ///< The variance of each row's stored rounding.
  std::vector<double> squared_norms;  ///< Of the rows before centring; NaN where not known.

  Index rows() const { return gram.rows(); }
  double squared_distance(Index i, Index j) const { return gram.squared_distance(i, j); }
};

/// ‖xₜ − x₀‖ for each row.
std::vector<double> start_distances(const Trajectory& trajectory);

}  // namespace gramscope::detail
