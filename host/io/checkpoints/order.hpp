// From the names of checkpoints to their order and their steps.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

struct Checkpoint {
  std::filesystem::path place;  ///< The file or folder whose name tells it from the others.
  std::filesystem::path file = {};
  std::string problem = {};  ///< Why it has no file. That matters only if it is wanted.
  bool chosen = false;       ///< By `RunOptions::weights`.
  Index step = 0;
};

struct CheckpointSeries {
  std::vector<Checkpoint> checkpoints;
  bool has_steps = false;
  std::vector<std::string> notes = {};
};

/// How many folders above these files the names stand that tell their steps; 0 for their own.
int step_level(const std::vector<std::filesystem::path>& files);
std::filesystem::path ancestor(std::filesystem::path path, int level);

/// Orders the candidates by the numbers in their names. Where none has a number, a list that the
/// user `listed` keeps its order. Throws `invalid_input` where the order is in doubt.
CheckpointSeries order_checkpoints(const std::vector<Checkpoint>& candidates, bool listed);

}  // namespace gramscope::detail
