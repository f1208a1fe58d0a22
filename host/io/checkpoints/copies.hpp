// What repeats the shapes of a model within a checkpoint: an optimiser's moments, averages,
// teachers and other alternatives.
#pragma once

#include "io/checkpoints/sample.hpp"

namespace gramscope::detail {

/// For an optimiser that was saved without its `param_groups`: leaves out each branch that is
/// called one, unless it has weights of its own.
void leave_out_named_optimizers(TensorTable& table);

/// Leaves out each branch of the tree whose tensors trail their twins elsewhere.
void leave_out_followers(TensorTable& table);

/// Leaves out each branch that is called an average or a teacher, and has the shapes of a copy.
void leave_out_named_averages(TensorTable& table);

/// Of bundles with the same names and shapes, keeps the trained one. Throws `invalid_input` where
/// several files of a run have an equal claim.
void choose_among_alternatives(TensorTable& table);

}  // namespace gramscope::detail
