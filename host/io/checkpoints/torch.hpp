// What torch.save writes: a zip archive of one pickle, and the storages that it refers to.
#pragma once

#include "io/checkpoints/tree.hpp"
#include "io/zip.hpp"

namespace gramscope::detail {

/// The format before PyTorch 1.6, or any other bare pickle.
bool is_legacy_torch(const Bytes& bytes);

/// By the name of a storage class, or of a dtype.
std::optional<Scalar> scalar_of_storage(std::string_view name);

bool is_torch(const std::vector<ZipMember>& members);

/// Every tensor in the dicts, lists and modules of the file, and the numbers beside them.
Tree read_torch(const SharedBytes& archive, const std::vector<ZipMember>& members);

}  // namespace gramscope::detail
