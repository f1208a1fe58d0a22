// What the operating system grants this process.
#pragma once

#include <filesystem>

#include "gramscope/jobs.hpp"

namespace gramscope::detail {

/// Available memory, within the limits of every cgroup above this process. `root` is for tests.
Index free_host_memory(const std::filesystem::path& root = "/");

/// OMP_NUM_THREADS where set, else the cores in the affinity mask, within any cgroup quota;
/// of either, this rank's share.
int default_threads(const std::filesystem::path& root = "/", const Team& team = {});

}  // namespace gramscope::detail
