// The commands, each given its parsed arguments.
#pragma once

#include <string>
#include <vector>

#include "gramscope/gramscope.hpp"

namespace gramscope::cli {

struct CommonArguments {
  ContextOptions context;
  std::string out;
  bool force = false;
  bool quiet = false;
  bool json = false;
};

struct SimulateArguments {
  Walk walk;
  PcaOptions options;
  bool save_trajectory = false;
};

struct PcaArguments {
  std::string input;
  PcaOptions options;
};

void run_simulate(const CommonArguments& common, const SimulateArguments& arguments);
void run_pca(const CommonArguments& common, const PcaArguments& arguments);
/// Throws `failed` after printing, if a check failed.
void run_doctor();

}  // namespace gramscope::cli
