// Labels, which may be numbers or words.
#pragma once

#include "gramscope/files.hpp"
#include "io/tensor.hpp"

namespace gramscope::detail {

/// Spells "6.0" and "6.000000e+00" as "6", composes accents, and leaves everything else.
std::string canonical_label(const std::string& label);

std::vector<std::string> labels_in_tensor(const Tensor& tensor);
std::vector<std::string> labels_in_npy(const SharedBytes& bytes);
/// `rows` helps to tell a header from a label.
Labels labels_in_text(const Bytes& bytes, Index rows);

}  // namespace gramscope::detail
