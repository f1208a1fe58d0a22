// From the names of checkpoints to their order and their steps.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

struct CheckpointSeries {
  std::vector<std::filesystem::path> paths;
  std::vector<Index> steps;  ///< One for each path, or none.
  std::vector<std::string> notes;
};

/// Orders the candidates by the numbers in their names. Where none has a number, a list that the
/// user `listed` keeps its order. Throws `invalid_input` where the order is in doubt.
CheckpointSeries order_checkpoints(const std::vector<std::filesystem::path>& candidates,
                                   bool listed);

}  // namespace gramscope::detail
