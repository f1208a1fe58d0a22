#include "cli/environment.hpp"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

namespace gramscope::cli {
namespace {

cpu_set_t granted_cores;

/// Runs before any library starts. OpenMP then binds this thread to one core if OMP_PROC_BIND is
/// set, and OpenBLAS maps a buffer for each thread, trying forever where that fails.
void before_libraries(int /*count*/, char** /*words*/, char** variables) {
  sched_getaffinity(0, sizeof granted_cores, &granted_cores);
  long threads = sysconf(_SC_NPROCESSORS_CONF);
  for (constexpr std::string_view kName = "OMP_NUM_THREADS="; *variables != nullptr; ++variables) {
    if (std::string_view(*variables).starts_with(kName))
      threads = std::clamp(std::strtol(*variables + kName.size(), nullptr, 10), 1L, threads);
  }
  const rlim_t mebibytes = 128 * (threads + 1);
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) != 0 || limit.rlim_cur >> 20U >= mebibytes)
      continue;
    dprintf(
        STDERR_FILENO,
        "gramscope: the limit on address space (ulimit -v or -d) is below the %lu MiB that BLAS "
        "needs to start; raise it, or set a lower OMP_NUM_THREADS\n",
        mebibytes);
    _exit(2);
  }
}

[[gnu::section(".preinit_array"), gnu::used]] const auto kBeforeLibraries = &before_libraries;

}  // namespace

void restart_with_short_spins(char** words) {
  if (std::getenv("OMP_WAIT_POLICY") != nullptr || std::getenv("GOMP_SPINCOUNT") != nullptr) return;
  // Started through the loader by hand, /proc/self/exe would be the loader.
  if (getauxval(AT_BASE) == 0) return;
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  // By default an idle thread spins for milliseconds, on a core that a reader or another job needs.
  if (error || setenv("GOMP_SPINCOUNT", "2000", 0) != 0) return;
  sched_setaffinity(0, sizeof granted_cores, &granted_cores);
  execv(self.c_str(), words);
}

}  // namespace gramscope::cli
