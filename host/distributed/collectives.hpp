// What ranks do together, all of it built on the one sum that a `Team` has.
#pragma once

#include <string>

#include "backend/array.hpp"
#include "gramscope/jobs.hpp"

namespace gramscope::detail {

void allreduce_sum(const Team& team, std::span<double> values);

/// Every rank gets rank 0's values, whose number the others need not know.
void broadcast(const Team& team, std::vector<double>& values);
void broadcast(const Team& team, std::string& bytes);

double allreduce_min(const Team& team, double value);

/// Calls body(first_row, rows) with the sum over the ranks of a float64 matrix in any space, a few
/// rows at a time and on the host.
void allreduce_rows(const Team& team, Backend& device, ConstMatrixView matrix,
                    const std::function<void(Index, ConstMatrixView)>& body);

/// Replaces a float64 matrix in any space by its sum over the ranks.
void allreduce_sum(const Team& team, Backend& device, MatrixView matrix);

}  // namespace gramscope::detail
