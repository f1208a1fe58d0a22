// One checkpoint: the files that hold its weights, and the tensors in them.
#pragma once

#include <filesystem>

#include "io/checkpoints/named_tensor.hpp"

namespace gramscope::detail {

/// Whether the file is a checkpoint of named tensors in a format that holds no matrix.
bool is_model_file(const std::filesystem::path& path);

/// Reads a file, with its fellow shards if it is one or their index. `wanted` is
/// `RunOptions::weights`.
Weights read_checkpoint(const std::filesystem::path& path, const std::string& wanted);

/// One file's tensors, in whichever format its contents show.
Weights read_weights(const SharedBytes& bytes, const std::string& wanted = "");

}  // namespace gramscope::detail
