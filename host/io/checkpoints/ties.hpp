// Tied weights, which count once.
#pragma once

#include "io/checkpoints/sample.hpp"

namespace gramscope::detail {

/// Ties tensors that are one view of one storage. A checkpoint may lack either name.
void tie_views(TensorTable& table);

/// Copying to the CPU, or saving as .npz, turns tied weights into equal ones, and ranks repeat what
/// they share. Ties those that move and yet stay equal.
void tie_copies(TensorTable& table);

}  // namespace gramscope::detail
