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

/// The options that a sweep varies.
struct WalkLists {
  std::vector<Index> steps, dims;
  std::vector<double> alpha{0}, momentum{0}, drift{0}, decay{0};
};

/// `walk` with each combination of the values; the last list varies fastest.
std::vector<Walk> combinations(const WalkLists& lists, const Walk& walk);

}  // namespace gramscope::cli
