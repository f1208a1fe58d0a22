// Centred Gram matrices, summed over panels.
#pragma once

#include <optional>
#include <vector>

#include "core/lookahead.hpp"
#include "core/panels.hpp"

namespace gramscope::detail {

struct CentredGram {
  Array matrix;  ///< Full and symmetric, on the device.
  /// For each eigenvalue in order, the size that rounding in the products alone could give it.
  std::vector<double> floor;
  double trace_error = 0;
};

/// 1 / |1 − (1 + γ − α) e^(−iω) + γ e^(−2iω)|² at ω = πk/n. Over k = 1..n−1, these are the large-n
/// spectrum of filtered white noise.
double filter_gain(Recurrence recurrence, Index k, Index rows);

/// r_c: the distance from the minimum at which unit noise settles, if it does.
std::optional<double> critical_radius(Recurrence recurrence);

/// Adds the floor of products in `type` of rows with mean square `energy`, which then pass through
/// the recurrence and give a Gram matrix of trace `variance`.
void add_product_floor(std::vector<double>& floor, Index rows, Recurrence recurrence, double energy,
                       double variance, ElementType type);

/// How far the trace of a product in this type may be from the float64 sum of squares.
double trace_tolerance(ElementType type);

/// Sums the n × n centred Gram matrix of column panels, multiplying prewhitened rows in `products`.
/// Panels that want a like filter share one sum, and the filter is undone once for all of them.
class WhitenedSum {
 public:
  WhitenedSum(Backend& device, Index rows, ElementType products);

  /// Takes all the memory that `add` needs for panels up to this wide.
  void reserve(Index widest);
  /// What adds up over the sums of different panels. Changing them changes the sum.
  std::vector<MatrixView> parts();

  /// Returns false, and adds nothing, if the panel's variance is not finite. Adds to `steps`,
  /// unless that is null, as `StepMoments` says.
  [[nodiscard]] bool add(ConstMatrixView panel, MatrixView steps = {});
  /// Checks the trace, to the accuracy of the coarsest products in the sum, and leaves the sum
  /// empty for further panels.
  CentredGram finish(ElementType coarsest);

  /// The memory that does not depend on the panel, and that for each of its columns.
  static double fixed_bytes(Index rows) { return 3 * bytes_of(rows, rows); }
  static double column_bytes(Index rows, ElementType products);

 private:
  bool suits(Whitening wanted) const;
  void reserve_squares();
  const double* placed(const std::vector<double>& values);
  void restore_trend();
  void undo_filter();

  Backend& device_;
  Index rows_;
  ElementType products_;
  Array moments_;
  Lookahead lookahead_;
  Array line_;  ///< One value for each row, on its way to the device.
  Array whitened_;
  Array pending_;  ///< The sum of filtered panels, as a lower triangle.
  Whitening filter_;
  double pending_variance_ = 0;
  Array spare_;
  CentredGram total_;
  bool has_total_ = false;  ///< Until then, its matrix is only reserved.
  double total_variance_ = 0;
};

/// The d × d centred Gram matrix of the columns, for more rows than columns, and their means.
/// Without prewhitening only float64 keeps the small eigenvalues, so products are always float64.
struct Covariance {
  CentredGram gram;
  Array means;
};
Covariance sum_covariance(Job& job, Panels& panels, const Tiling& blocks);

}  // namespace gramscope::detail
