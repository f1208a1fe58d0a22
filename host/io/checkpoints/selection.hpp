// Which numbers are the weights. One selection serves every format, state dicts and the recorder.
#pragma once

#include "io/checkpoints/sample.hpp"

namespace gramscope::detail {

/// Marks each tensor that is no weight, by what the files state, by what a sample does, and last by
/// names. Unless `has_values`, no value is read. Throws `invalid_input` where a question stays
/// open, or where a weight cannot be read from every checkpoint.
void select_weights(TensorTable& table, bool has_values = true);

}  // namespace gramscope::detail
