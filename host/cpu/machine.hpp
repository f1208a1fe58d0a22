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

/// Lets a new thread run on all of OpenMP's places, and not only on that of the thread that made
/// it.
void unbind_thread();

/// Throws `too_large` unless `ulimit -v` and `-d` leave room for the stacks and BLAS buffers of so
/// many threads. Where they do not, OpenBLAS tries again forever.
void require_address_space(int threads);

}  // namespace gramscope::detail
