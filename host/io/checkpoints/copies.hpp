// Second copies of a model within a checkpoint: averages, teachers and other alternatives.
#pragma once

#include "io/checkpoints/sample.hpp"

namespace gramscope::detail {

/// Leaves out each branch of the tree whose tensors trail their twins elsewhere.
void leave_out_followers(TensorTable& table);

/// Leaves out each branch that is called an average or a teacher, and has the shapes of a copy.
void leave_out_named_averages(TensorTable& table);

/// Of bundles with the same names and shapes, keeps the trained one. Throws `invalid_input` where
/// several files of a run have an equal claim.
void choose_among_alternatives(TensorTable& table);

/// The kept tensors of each bundle that has some, the model's first.
std::vector<Candidates> kept_by_bundle(TensorTable& table);

Index size_of_all(const Candidates& candidates);

void leave_out(const Candidates& candidates, Reason reason, const std::string& branch = "");

}  // namespace gramscope::detail
