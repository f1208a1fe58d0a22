// The options of `simulate` that are more than a number.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "gramscope/walk.hpp"

namespace gramscope::cli {

struct WalkSettings {
  std::string noise = "gaussian";
  std::string covariance;
  std::string curvatures;
  std::string start = "origin";
};

/// Appends the files that it reads to `files`. Throws `invalid_input` and `unusable_path`.
void apply(const WalkSettings& settings, Walk& walk, std::vector<std::filesystem::path>& files);

}  // namespace gramscope::cli
