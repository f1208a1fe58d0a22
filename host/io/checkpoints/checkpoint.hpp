// One checkpoint: the files that hold its weights, and the tensors in them.
#pragma once

#include <filesystem>
#include <optional>

#include "io/checkpoints/named_tensor.hpp"

namespace gramscope::detail {

/// By its ending: .safetensors, .pt, .pth, .ckpt, .bin, .tar, .npy or .npz.
bool is_weights_file(const std::filesystem::path& path);

/// A file's name without those endings, and without a shard's "-00001-of-00003".
std::string checkpoint_stem(const std::filesystem::path& path);

/// Throws `invalid_input`, with how to convert it, for a file or folder in a format that is not
/// read.
void reject_unread_format(const std::filesystem::path& path);

/// Whether the file is a checkpoint of named tensors in a format that holds no matrix.
bool is_model_file(const std::filesystem::path& path);

/// The file to open for a folder's weights: an index, a first shard, or the only one.
std::optional<std::filesystem::path> weights_file_in(const std::filesystem::path& folder);

/// Reads a folder's weights, or a file with its fellow shards.
Weights read_checkpoint(const std::filesystem::path& path);

/// One file's tensors, in whichever format its contents show.
Weights read_weights(const SharedBytes& bytes);

/// Sorted, and without hidden ones. Throws `unusable_path`.
std::vector<std::filesystem::path> entries_in(const std::filesystem::path& folder);

}  // namespace gramscope::detail
