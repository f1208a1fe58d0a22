// Tensors that lie among a model's weights, but are not trained.
#pragma once

#include "io/checkpoints/sample.hpp"

namespace gramscope::detail {

/// Integers are indices, masks and counters, or else quantised weights, which go with their scales
/// where they are the frozen base of something else. Throws `invalid_input` for any other such.
void leave_out_integers(TensorTable& table);

/// A single number or a short vector with far more than its share of the motion, or with the name
/// of a metric.
void leave_out_counters(TensorTable& table);

/// What keeps no likeness from one checkpoint to the next, where the weights do, and outruns them.
void leave_out_queues(TensorTable& table);

/// The values of what never changes do not matter, but infinities and NaN would spoil the sums.
void leave_out_masks(TensorTable& table);

}  // namespace gramscope::detail
