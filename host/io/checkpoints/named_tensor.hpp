#pragma once

#include <string>
#include <vector>

#include "io/tensor.hpp"

namespace gramscope::detail {

struct NamedTensor {
  std::string name;
  Tensor tensor;
  /// Set for a tensor that cannot be read, such as "sparse". That matters only if it is wanted.
  std::string unreadable = {};
};

/// What one file, or one checkpoint of several files, holds.
struct Weights {
  std::vector<NamedTensor> tensors;
  std::vector<std::string> notes = {};
  bool chosen = false;  ///< These are the weights that `RunOptions::weights` names.
};

}  // namespace gramscope::detail
