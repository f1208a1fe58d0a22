#include "pca/displacements.hpp"

#include "core/symmetric.hpp"

namespace gramscope::detail {
namespace {

Index end_of_run(std::span<const Index> restarts, Index first, Index rows) {
  const auto next = std::ranges::upper_bound(restarts, first);
  return next == restarts.end() ? rows : *next;
}

/// A ← T A Tᵀ, where `change_rows` multiplies by T.
void on_both_sides(Backend& device, Array& symmetric, Array& spare,
                   const std::function<void(MatrixView)>& change_rows) {
  change_rows(symmetric);
  device.transpose(symmetric, spare);
  change_rows(spare);
  std::swap(symmetric, spare);
}

/// Adds `sign` times the first row of `block` to each of its other rows.
void spread_first_row(Backend& device, double sign, MatrixView block) {
  const Index later = block.rows - 1;
  device.gemm(sign, upload(device, std::vector<double>(later, 1)), Transpose::yes,
              rows_of(block, 0, 1), Transpose::no, 1, rows_of(block, 1, later));
}

void spread_restarts(Backend& device, double sign, MatrixView matrix,
                     std::span<const Index> restarts) {
  for (const Index first : restarts) {
    const Index rows = end_of_run(restarts, first, matrix.rows) - first;
    spread_first_row(device, sign, rows_of(matrix, first, rows));
  }
}

}  // namespace

void add_offsets(Backend& device, Array& symmetric, Array& spare, std::span<const Index> restarts) {
  on_both_sides(device, symmetric, spare,
                [&](MatrixView matrix) { spread_restarts(device, 1, matrix, restarts); });
}

void remove_offsets(Backend& device, Array& symmetric, Array& spare,
                    std::span<const Index> restarts) {
  on_both_sides(device, symmetric, spare, [&](MatrixView matrix) {
    spread_first_row(device, -1, matrix);
    device.zero(rows_of(matrix, 0, 1));
    spread_restarts(device, -1, matrix, restarts);
  });
}

std::vector<CentredGram> split_runs(Backend& device, const CentredGram& joint,
                                    std::span<const Index> restarts) {
  std::vector<CentredGram> runs;
  for (Index first = 0, rows = 0; first < joint.displacements.rows; first += rows) {
    rows = end_of_run(restarts, first, joint.displacements.rows) - first;
    CentredGram own{.matrix = Array::zeros(device, rows, rows),
                    .moments = Array(device, joint.moments.rows, rows),
                    .envelope = joint.envelope.of_run(first, rows)};
    device.copy(joint.displacements.block(first + 1, first + 1, rows - 1, rows - 1),
                own.matrix.block(1, 1, rows - 1, rows - 1));
    centre(device, own.matrix);
    device.copy(cols_of(joint.moments, first, rows), own.moments);
    runs.push_back(std::move(own));
  }
  return runs;
}

}  // namespace gramscope::detail
