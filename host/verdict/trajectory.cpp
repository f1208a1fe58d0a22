#include "verdict/trajectory.hpp"

#include <cmath>

namespace gramscope::detail {

RowGram::RowGram(const Backends& backends, ConstMatrixView centred)
    : backend_(centred.rows <= kMostRowsJudgedOnHost ? &backends.host : &backends.device),
      matrix_(*backend_, centred.rows + 1, centred.rows) {
  // Enough for every comparison of a row with its neighbours.
  constexpr Index kBandWidth = 12;
  const Index n = rows();
  backends.device.copy(centred, rows_of(matrix_, 0, n));
  // A band is a view with a longer stride, and its last rows reach into this spare one.
  backend_->zero(rows_of(matrix_, n, 1));
  MatrixView band = matrix_.block(0, 0, n, std::min(kBandWidth, n));
  ++band.stride;
  band_ = download(*backend_, band);
}

double RowGram::entry(Index i, Index j) const {
  constexpr Index kFetched = 64;
  if (std::abs(i - j) < band_.cols()) return band_(std::min(i, j), std::abs(i - j));
  if (i != fetched_.row || j < fetched_.first ||
      j >= fetched_.first + std::ssize(fetched_.entries)) {
    fetched_ = {i, j,
                download_values(*backend_, matrix_.block(i, j, 1, std::min(kFetched, rows() - j)))};
  }
  return fetched_.entries[j - fetched_.first];
}

std::vector<double> start_distances(const Trajectory& trajectory) {
  std::vector<double> distances = trajectory.gram.row(0);
  for (Index row = 0; row < trajectory.rows(); ++row) {
    const double squared = trajectory.gram.squared_distance(0, row, distances[row]);
    distances[row] = std::sqrt(std::max(0.0, squared));
  }
  return distances;
}

}  // namespace gramscope::detail
