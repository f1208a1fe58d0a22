#include "distributed/collectives.hpp"

#include <cstring>

namespace gramscope::detail {
namespace {

constexpr Index kMostSummed = Index{1} << 22;

}  // namespace

void allreduce_sum(const Team& team, std::span<double> values) {
  for (Index first = 0; first < std::ssize(values) && team.size > 1; first += kMostSummed) {
    team.sum(values.subspan(first, std::min(kMostSummed, std::ssize(values) - first)));
  }
}

void broadcast(const Team& team, std::vector<double>& values) {
  if (team.rank != 0) values.clear();
  auto count = static_cast<double>(values.size());
  allreduce_sum(team, {&count, 1});
  values.resize(static_cast<std::size_t>(count));
  allreduce_sum(team, values);
}

void broadcast(const Team& team, std::string& bytes) {
  if (team.size == 1) return;
  // Whole numbers of 32 bits pass through a sum unchanged.
  std::vector<std::uint32_t> words(ceil_div(std::ssize(bytes), 4) + 1);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  std::vector<double> values(words.begin(), words.end());
  values.back() = static_cast<double>(bytes.size());
  broadcast(team, values);
  words.assign(values.begin(), values.end() - 1);
  words.push_back(0);
  bytes.assign(reinterpret_cast<const char*>(words.data()),
               static_cast<std::size_t>(values.back()));
}

std::vector<double> allgather(const Team& team, double value) {
  std::vector<double> all(team.size);
  all[team.rank] = value;
  allreduce_sum(team, all);
  return all;
}

void allreduce_rows(const Team& team, Backend& device, ConstMatrixView matrix,
                    const std::function<void(Index, ConstMatrixView)>& body) {
  if (matrix.rows == 0 || matrix.cols == 0) return;
  const Index height = std::clamp<Index>(kMostSummed / matrix.cols, 1, matrix.rows);
  std::vector<double> buffer(height * matrix.cols);
  for (Index row = 0; row < matrix.rows; row += height) {
    const MatrixView rows =
        view_of(buffer.data(), std::min(height, matrix.rows - row), matrix.cols);
    device.copy(rows_of(matrix, row, rows.rows), rows);
    allreduce_sum(team, std::span(buffer).first(rows.rows * rows.cols));
    body(row, rows);
  }
}

void allreduce_sum(const Team& team, Backend& device, MatrixView matrix) {
  if (team.size == 1) return;
  allreduce_rows(team, device, matrix, [&](Index row, ConstMatrixView rows) {
    device.copy(rows, rows_of(matrix, row, rows.rows));
  });
}

}  // namespace gramscope::detail
