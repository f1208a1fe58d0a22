// Labels, which may be numbers or words.
#pragma once

#include "gramscope/files.hpp"
#include "io/tensor.hpp"

namespace gramscope::detail {

/// Spells "6.0" and "6.000000e+00" as "6", and leaves everything else.
std::string canonical_label(std::string label);

/// Whether a column with this name usually holds labels.
bool is_label_heading(std::string_view name);

std::vector<std::string> labels_in_tensor(const Tensor& tensor);
std::vector<std::string> labels_in_npy(const SharedBytes& bytes);
/// `rows` helps to tell a header from a label.
Labels labels_in_text(const Bytes& bytes, Index rows);

}  // namespace gramscope::detail
