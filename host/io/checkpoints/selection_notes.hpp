#pragma once

#include "io/checkpoints/tensor_table.hpp"

namespace gramscope::detail {

/// What the selection has joined or left out, why, and the option that undoes it.
std::vector<std::string> selection_notes(const TensorTable& table);

}  // namespace gramscope::detail
