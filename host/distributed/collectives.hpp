// What ranks do together, all of it built on the one sum that a `Team` has.
#pragma once

#include <array>
#include <string>

#include "backend/array.hpp"
#include "gramscope/jobs.hpp"

namespace gramscope::detail {

void allreduce_sum(const Team& team, std::span<double> values);

/// Every rank gets rank 0's values, whose number the others need not know.
void broadcast(const Team& team, std::vector<double>& values);
void broadcast(const Team& team, std::string& bytes);

/// Each rank's value, in the order of the ranks.
std::vector<double> allgather(const Team& team, double value);

/// For each condition, whether it holds on any rank.
template <std::size_t N>
std::array<bool, N> allreduce_any(const Team& team, std::array<bool, N> conditions) {
  std::array<double, N> counts{};
  std::ranges::copy(conditions, counts.begin());
  allreduce_sum(team, counts);
  std::ranges::transform(counts, conditions.begin(), [](double count) { return count > 0; });
  return conditions;
}

inline bool allreduce_all(const Team& team, bool condition) {
  return !allreduce_any(team, std::array{!condition})[0];
}

/// Calls body(first_row, rows) with the sum over the ranks of a float64 matrix in any space, a few
/// rows at a time and on the host.
void allreduce_rows(const Team& team, Backend& device, ConstMatrixView matrix,
                    const std::function<void(Index, ConstMatrixView)>& body);

/// Replaces a float64 matrix in any space by its sum over the ranks.
void allreduce_sum(const Team& team, Backend& device, MatrixView matrix);

}  // namespace gramscope::detail
