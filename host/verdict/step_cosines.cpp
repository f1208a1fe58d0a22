#include "verdict/step_cosines.hpp"

#include <cmath>
#include <numeric>

#include "verdict/increments.hpp"

namespace gramscope::detail {

double LagSums::tail_bound(Index lag, double inflation) const {
  if (!(squares[lag] > 0)) return 1;
  return std::exp(-cosines[lag] * cosines[lag] / (2 * inflation * squares[lag]));
}

StepCosines::StepCosines(const Trajectory& trajectory, std::vector<Index> rows)
    : trajectory_(trajectory),
      rows_(std::move(rows)),
      table_(differences_between(rows_)),
      matrix_(backend(), table_.cols(), table_.cols()) {
  for (const Index row : rows_) rounding_.push_back(trajectory.rounding[row]);
  for (Index i = 0; i < count(); ++i) {
    squared_lengths_.push_back(trajectory.squared_distance(rows_[i], rows_[i + 1]));
    table_(kDifferenceScale, i) = 1 / std::sqrt(squared_lengths_[i]);
  }
  fill_matrix();
}

void StepCosines::remove_shrinking() {
  const std::vector<double>& norms = trajectory_.squared_norms;
  if (!std::ranges::all_of(rows_, [&](Index row) { return std::isfinite(norms[row]); })) return;
  // Before centring, the product of rows a and b is gram(a, b) + h(a) + h(b).
  const auto h = [&](Index row) { return (norms[row] - trajectory_.gram.diagonal(row)) / 2; };
  for (Index i = 0; i < count(); ++i) {
    // A step u from x becomes u + σ x, with σ = −⟨u, x⟩ / ‖x‖² where that is positive.
    const Index from = rows_[i], to = rows_[i + 1];
    const double along = (norms[to] - norms[from] - squared_lengths_[i]) / 2;
    const double shrinkage = along < 0 && norms[from] > 0 ? -along / norms[from] : 0;
    const double squared_rest = squared_lengths_[i] + shrinkage * along;
    table_(kDifferenceShrinkage, i) = shrinkage;
    table_(kDifferenceOffset, i) = (h(to) - h(from)) + shrinkage * h(from);
    // What is left of a purely radial step is rounding, which must not be scaled up.
    table_(kDifferenceScale, i) = 1 / std::sqrt(std::max(squared_rest, 1e-6 * squared_lengths_[i]));
  }
  fill_matrix();
}

void StepCosines::fill_matrix() {
  backend().difference_products(trajectory_.gram.view(), upload(backend(), table_.view()), 1,
                                matrix_);
  with_itself_ = download_values(backend(), diagonal_of(matrix_));
  with_next_ =
      download_values(backend(), diagonal_of(matrix_.block(0, 1, count() - 1, count() - 1)));
}

LagSums StepCosines::lag_sums(Index first, Index steps) const {
  const Array moments(backend(), 2, steps);
  backend().diagonal_moments(block(first, steps), moments);
  const std::vector<double> both = download_values(backend(), moments);
  return {{both.begin(), both.begin() + steps}, {both.begin() + steps, both.end()}};
}

Matrix pooled_cosines(const Trajectory& trajectory) {
  constexpr Index kMostBlocks = 80;
  Backend& backend = trajectory.gram.backend();
  const Index steps = trajectory.rows() - 1;
  const Index blocks = std::min(steps, kMostBlocks);
  if (steps == 0) return {};
  std::vector<Index> rows(trajectory.rows());
  std::iota(rows.begin(), rows.end(), 0);
  Matrix table = differences_between(rows);
  for (Index i = 0; i < steps; ++i) {
    const double motion = trajectory.motion[i + 1];
    table(kDifferenceScale, i) = motion > 0 ? 1 / std::sqrt(motion) : 0;
  }
  std::vector<double> edges(blocks + 1);
  for (Index block = 0; block <= blocks; ++block)
    edges[block] = static_cast<double>(ceil_div(block * steps, blocks));

  const Array differences = upload(backend, table.view()), placed_edges = upload(backend, edges);
  const Array cosines(backend, steps, steps), sums(backend, blocks, blocks);
  backend.difference_products(trajectory.gram.view(), differences, 1, cosines);
  // Step i starts at row i, so this ends each row at the diagonal.
  const double* own_numbers = differences.row<double>(kDifferenceFrom);
  backend.block_sums(cosines, {placed_edges.values(), placed_edges.values(), nullptr, own_numbers},
                     sums);
  Matrix means = download(backend, sums);
  for (Index i = 0; i < blocks; ++i) {
    for (Index j = 0; j <= i; ++j) {
      const double height = edges[i + 1] - edges[i], width = edges[j + 1] - edges[j];
      const double pairs = i == j ? height * (height - 1) / 2 : height * width;
      means(j, i) = means(i, j) /= std::max(pairs, 1.0);
    }
  }
  return means;
}

}  // namespace gramscope::detail
