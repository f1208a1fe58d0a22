// One checkpoint: the files that may hold its weights, and all that is in them.
#pragma once

#include <filesystem>
#include <set>

#include "io/checkpoints/tree.hpp"

namespace gramscope::detail {

struct CheckpointFile {
  std::filesystem::path path;  ///< For shards, their index or any one of them.
  std::string name = {};       ///< As `Tree::name`.
};

struct Checkpoint {
  std::filesystem::path place;  ///< The file or folder whose name tells it from the others.
  std::vector<CheckpointFile> files = {};
  Index step = 0;
};

/// Whether the file is a checkpoint of named tensors in a format that holds no matrix.
bool is_model_file(const std::filesystem::path& path);

/// One file, in whichever format its contents show.
Tree read_tree(const SharedBytes& bytes);

/// A tree for each file. One that cannot be read is an error, unless it cannot be the model or much
/// of it. Where `wanted` names some of the files, it is no error in the others.
std::vector<Tree> read_checkpoint(const Checkpoint& checkpoint, const std::string& wanted);

/// Throws `UnreadFile` if its weights are in a format that is not read, and else `invalid_input`.
[[noreturn]] void reject_weightless(const std::filesystem::path& place);

/// The error's message, with no path above the checkpoint's own name.
std::string shareable_message(const Error& error, const std::filesystem::path& place);

}  // namespace gramscope::detail
