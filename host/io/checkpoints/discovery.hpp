// Finding the files and folders that may be a run's checkpoints.
#pragma once

#include "io/checkpoints/checkpoint.hpp"

namespace gramscope::detail {

/// From one folder, or from a list of files and folders, in its order. A folder and a list of its
/// files give the same. Throws `invalid_input` unless there are two or more.
std::vector<Checkpoint> find_checkpoints(const std::vector<std::filesystem::path>& inputs);

/// Just this file or folder.
Checkpoint checkpoint_at(const std::filesystem::path& path);

}  // namespace gramscope::detail
