// What ranks do together, all of it built on the one sum that a `Team` has.
#pragma once

#include <string>

#include "core/array.hpp"
#include "gramscope/jobs.hpp"

namespace gramscope::detail {

void sum_over(const Team& team, std::span<double> values);

/// Every rank gets rank 0's values, whose number the others need not know.
void broadcast(const Team& team, std::vector<double>& values);
void broadcast(const Team& team, std::string& bytes);

double least(const Team& team, double value);

/// Calls body(first_row, rows) with the sum over the ranks of a float64 matrix in any space, a few
/// rows at a time and on the host.
void for_each_summed(const Team& team, Backend& device, ConstMatrixView matrix,
                     const std::function<void(Index, ConstMatrixView)>& body);

/// Replaces a float64 matrix in any space by its sum over the ranks.
void sum_over(const Team& team, Backend& device, MatrixView matrix);

}  // namespace gramscope::detail
