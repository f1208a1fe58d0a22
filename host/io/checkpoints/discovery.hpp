// Finding a run's checkpoints in the folders that frameworks write.
#pragma once

#include "gramscope/source.hpp"
#include "io/checkpoints/order.hpp"

namespace gramscope::detail {

/// From one folder, or from a list of files and folders. A folder and a list of its files give the
/// same series. `wanted` is `RunOptions::weights`.
CheckpointSeries find_checkpoints(const std::vector<std::filesystem::path>& inputs,
                                  const std::string& wanted);

/// A series of just this file or folder.
CheckpointSeries find_checkpoint(const std::filesystem::path& path, const std::string& wanted);

}  // namespace gramscope::detail
