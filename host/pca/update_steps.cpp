#include "pca/update_steps.hpp"

#include <algorithm>

namespace gramscope::detail {
namespace {

std::span<double> entries_of(Matrix& matrix, Index row) {
  return {&matrix(row, 0), static_cast<std::size_t>(matrix.cols())};
}

/// Undoes the difference of one row, once that of its parent is undone.
void add_parent_row(Matrix& matrix, Index row, Index parent) {
  if (parent == kNoParent) return;
  std::ranges::transform(entries_of(matrix, row), entries_of(matrix, parent), &matrix(row, 0),
                         std::plus());
}

std::vector<double> with_parents(const Parents& parents, std::span<const double> differences) {
  std::vector<double> values(differences.begin(), differences.end());
  add_parents(parents, values);
  return values;
}

/// For each row, the square of its difference, and the sum of those squares along the path to it.
/// A sum of differences rounds at that size too, even where it comes out small.
struct FactorSizes {
  FactorSizes(const Parents& parents, const Matrix& gram) {
    for (Index row = 0; row < gram.rows(); ++row) difference.push_back(gram(row, row));
    path = with_parents(parents, difference);
  }

  std::vector<double> difference, path;
};

}  // namespace

void add_parents(const Parents& parents, std::span<double> values) {
  for (std::size_t row = 0; row < parents.size(); ++row) {
    if (parents[row] != kNoParent) values[row] += values[parents[row]];
  }
}

StepGram steps_from_factors(const FactorRows& rows, Index checkpoints, Matrix left, Matrix right) {
  const Parents& parents = rows.parents;
  const Index order = left.rows();
  StepGram steps{Matrix(checkpoints, checkpoints), std::vector<double>(checkpoints)};
  const FactorSizes left_sizes(parents, left), right_sizes(parents, right);
  const std::vector<double> zeros(order);
  for (Index i = 0; i < order; ++i) {
    // With dl and dr for differences, and p for the parent's l, each name is an inner product of
    // row i's vector with that of every row j. Where it ends in l, row j needs its parent's entry.
    const Index parent = parents[i];
    const std::vector<double> dl_dl(&left(i, 0), &left(i, 0) + order);
    const std::vector<double> dr_dr(&right(i, 0), &right(i, 0) + order);
    add_parent_row(left, i, parent);
    add_parent_row(right, i, parent);
    const std::span<const double> p_dl =
        parent == kNoParent ? std::span<const double>(zeros) : entries_of(left, parent);
    const std::span<const double> r_dr = entries_of(right, i);
    const std::vector<double> dl_l = with_parents(parents, dl_dl),
                              p_l = with_parents(parents, p_dl);
    const std::vector<double> dr_r = with_parents(parents, dr_dr),
                              r_r = with_parents(parents, r_dr);
    const std::span<double> sums = entries_of(steps.gram, rows.checkpoints[i]);
    for (Index j = 0; j < order; ++j) {
      // ⟨Δl rᵀ + p Δrᵀ, the same of row j⟩
      double product = dl_dl[j] * r_r[j] + p_dl[j] * dr_r[j];
      if (parents[j] != kNoParent)
        product += dl_l[parents[j]] * r_dr[j] + p_l[parents[j]] * dr_dr[j];
      sums[rows.checkpoints[j]] += rows.scales[i] * rows.scales[j] * product;
    }

    double gross = left_sizes.difference[i] * (right_sizes.path[i] + r_r[i]);
    if (parent != kNoParent)
      gross += (left_sizes.path[parent] + p_l[parent]) * right_sizes.difference[i];
    steps.gross[rows.checkpoints[i]] += rows.scales[i] * rows.scales[i] * gross;
  }
  return steps;
}

std::vector<double> squared_norms_of(const StepGram& steps, const Parents& parents) {
  Matrix gram = steps.gram;
  std::vector<double> norms(gram.rows());
  for (Index row = 0; row < gram.rows(); ++row) {
    add_parent_row(gram, row, parents[row]);
    norms[row] = std::max(with_parents(parents, entries_of(gram, row))[row], 0.0);
  }
  return norms;
}

void complete_differences(StepGram& steps, const Parents& parents, const Parents& wanted) {
  Matrix& gram = steps.gram;
  // From the last row, so that the rows which add up to its parent are still as they were.
  for (Index row = gram.rows() - 1; row >= 0; --row) {
    if (parents[row] != kNoParent) continue;
    for (Index term = wanted[row]; term != kNoParent; term = parents[term]) {
      for (Index col = 0; col < gram.cols(); ++col) gram(row, col) -= gram(term, col);
      for (Index other = 0; other < gram.rows(); ++other) gram(other, row) -= gram(other, term);
      steps.gross[row] += steps.gross[term];
    }
  }
}

}  // namespace gramscope::detail
