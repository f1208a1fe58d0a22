// The Gram matrix of several runs, in a form that keeps each run's own digits.
//
// Runs may lie far further apart than any of them moves, and centring all rows together would then
// round their motion away. So each row stands for its displacement from its run's first row. That
// first row, a restart, stands for the run's offset from row 0, and row 0 is zero.
#pragma once

#include <span>
#include <vector>

#include "pca/gram.hpp"

namespace gramscope::detail {

/// Turns the Gram matrix of displacements into that of the rows less row 0. `spare` has its shape,
/// and is overwritten.
void add_offsets(Backend& device, Array& symmetric, Array& spare, std::span<const Index> restarts);

/// The way back, from the Gram matrix of the rows less any one point.
void remove_offsets(Backend& device, Array& symmetric, Array& spare,
                    std::span<const Index> restarts);

/// Each run's own centred Gram matrix, with its moments and its envelope.
std::vector<CentredGram> split_runs(Backend& device, const CentredGram& joint,
                                    std::span<const Index> restarts);

}  // namespace gramscope::detail
