// The cosines between the steps of a run, which all the tests work on.
#pragma once

#include <vector>

#include "verdict/trajectory.hpp"

namespace gramscope::detail {

/// For each lag from 0, sums over the pairs of steps that lie so far apart.
struct LagSums {
  std::vector<double> cosines;
  std::vector<double> squares;

  /// Hoeffding's bound, exp(−(Σ c)² / 2 Σ c²), on the chance that steps with random signs agree or
  /// oppose this much at a lag. `inflation` multiplies the variance.
  double tail_bound(Index lag, double inflation = 1) const;
};

/// Of the m steps between m + 1 chosen rows. The m × m matrix stays on the backend.
class StepCosines {
 public:
  StepCosines(const Trajectory& trajectory, std::vector<Index> rows);

  /// Each step that shrinks the weights loses its part along them.
  void remove_shrinking();
  /// For rounding that is part of how the weights moved, and no error in seeing it.
  void ignore_rounding() { rounding_.assign(rounding_.size(), 0); }

  Backend& backend() const { return trajectory_.gram.backend(); }
  Index count() const { return matrix_.rows; }
  /// Among `steps` steps from `first` on.
  ConstMatrixView block(Index first, Index steps) const {
    return matrix_.block(first, first, steps, steps);
  }
  /// Of that block. Waits.
  LagSums lag_sums(Index first, Index steps) const;

  /// The row at which step i starts, for i up to m, and its training step.
  Index row(Index i) const { return rows_[i]; }
  double time(Index i) const { return trajectory_.steps[rows_[i]]; }
  double gap(Index i) const { return time(i + 1) - time(i); }
  /// Of the whole step, with any shrinking.
  double squared_length(Index i) const { return squared_lengths_[i]; }
  /// The share of that which is the stored rounding of its two rows.
  double rounding_share(Index i) const {
    return (rounding_[i] + rounding_[i + 1]) / squared_lengths_[i];
  }

  /// The entry (i, i). It is 1 unless nothing is left of the step.
  double with_itself(Index i) const { return with_itself_[i]; }
  /// The entry (i, i − 1).
  double with_previous(Index i) const { return with_next_[i - 1]; }
  /// By how much that is lowered by the stored rounding of the row between the two, which enters
  /// them with opposite signs.
  double rounding_pull(Index i) const {
    return rounding_[i] * table_(kDifferenceScale, i) * table_(kDifferenceScale, i - 1);
  }

 private:
  void fill_matrix();

  const Trajectory& trajectory_;
  std::vector<Index> rows_;
  Matrix table_;  ///< The unit steps, as `RowDifference`s.
  Array matrix_;
  std::vector<double> rounding_, squared_lengths_, with_itself_, with_next_;
};

/// The mean cosine between different steps of all rows, in at most 80 × 80 blocks.
Matrix pooled_cosines(const Trajectory& trajectory);

}  // namespace gramscope::detail
