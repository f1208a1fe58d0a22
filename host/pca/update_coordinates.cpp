#include "pca/update_coordinates.hpp"

#include <cmath>

namespace gramscope::detail {
namespace {

/// An entry (t, u) of the steps' Gram matrix errs by at most about this times √(grossₜ grossᵤ).
constexpr double kStepProductError = 16 * std::numeric_limits<double>::epsilon();

/// Writes rows whose steps have this Gram matrix, with row 0 at the origin. The matrix is scaled to
/// its rounding first, so that short steps keep their digits beside long ones.
void write_coordinates(Job& job, ConstMatrixView gram, const double* gross, const Parents& parents,
                       MatrixView out) {
  const Index rows = gram.rows;
  std::vector<double> scales(rows);
  for (Index row = 1; row < rows; ++row)
    scales[row] = gross[row] > 0 ? 1 / std::sqrt(gross[row]) : 0;
  Matrix scaled = download(job.host(), gram), vectors(rows, rows);
  job.host().symmetrize(scaled.view(), scales.data(), nullptr);
  const std::vector<double> values =
      job.host().eigh(scaled.view(), vectors.view(), [&](double) { job.stop.check(); });
  for (Index row = 1; row < rows; ++row) {
    for (Index k = 0; k < rows; ++k) {
      const double step =
          std::sqrt(gross[row]) * std::sqrt(std::max(values[k], 0.0)) * vectors(k, row);
      out.row<double>(row)[k] = out.row<double>(parents[row])[k] + step;
    }
  }
}

/// For the centred Gram matrix of `count` rows from `first` on. `positions` are the squares at
/// which each row was rounded.
ErrorBound error_of(const Parents& parents, std::span<const double> gross,
                    std::span<const double> positions, Index first, Index count) {
  const auto n = static_cast<double>(count);
  // A step that moves c of the n rows adds c (n − c) / n of its square to their variance.
  std::vector<double> moved(first + count, 1);
  double gross_variance = 0, squares = positions[first];
  for (Index row = first + count - 1; row > first; --row) {
    gross_variance += gross[row] * moved[row] * (n - moved[row]) / n;
    moved[parents[row]] += moved[row];
    squares += positions[row];
  }
  // Rounding the rows moves a singular value σ by δ, and 2σδ ≤ ρσ² + δ²/ρ for any ρ.
  constexpr double kRho = 1e-8;
  const double squared_delta = std::pow(std::numeric_limits<double>::epsilon(), 2) * n * squares;
  // A matrix of independent errors has a norm of about √order times their size.
  const double growth = std::sqrt(static_cast<double>(parents.size()));
  return {kRho, kStepProductError * growth * gross_variance + squared_delta / kRho};
}

}  // namespace

Parents parents_of_steps(std::span<const Index> run_rows) {
  Parents parents;
  for (const Index rows : run_rows) {
    parents.push_back(parents.empty() ? kNoParent : 0);
    for (Index row = 1; row < rows; ++row) parents.push_back(std::ssize(parents) - 1);
  }
  return parents;
}

UpdateCoordinates coordinates_of(Job& job, const StepSums& sums, std::span<const Index> run_rows) {
  const Index rows = sums.grams.cols(), layers = sums.grams.rows() / rows;
  const Parents parents = parents_of_steps(run_rows);
  UpdateCoordinates result{Array(job.device(), rows, layers * rows),
                           Matrix(layers * kStepMoments, rows)};
  std::vector<double> gross(rows), positions(rows);
  for (Index layer = 0; layer < layers; ++layer) {
    const auto moment = [&](Index which) {
      return &sums.moments(layer * kUpdateMoments + which, 0);
    };
    Matrix own(rows, rows);
    write_coordinates(job, rows_of(sums.grams.view(), layer * rows, rows), moment(kGrossStep),
                      parents, own.view());
    job.device().copy(own.view(), cols_of(result.rows, layer * rows, rows));
    for (Index row = 0; row < rows; ++row) {
      const double step = row == 0 ? 0 : moment(kGrossStep)[row];
      gross[row] += step;
      positions[row] += moment(kFormedSquares)[row];
      for (Index k = 0; k < rows; ++k) positions[row] += own(row, k) * own(row, k);
      // To the verdict, a step that is lost in its own products is rounding like any other.
      result.moments(layer * kStepMoments + kStoredRounding, row) =
          moment(kStoredRounding)[row] + (parents[row] == row - 1 ? kStepProductError * step : 0);
      result.moments(layer * kStepMoments + kSquaredNorm, row) = moment(kSquaredNorm)[row];
    }
  }
  result.error = error_of(parents, gross, positions, 0, rows);
  for (Index first = 0; const Index count : run_rows) {
    result.run_errors.push_back(error_of(parents, gross, positions, first, count));
    first += count;
  }
  return result;
}

}  // namespace gramscope::detail
