#include "cli/environment.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

namespace gramscope::cli {

void restart_with_short_spins(char** words) {
  if (std::getenv("OMP_WAIT_POLICY") != nullptr || std::getenv("GOMP_SPINCOUNT") != nullptr) return;
  // Started through the loader by hand, /proc/self/exe would be the loader.
  if (getauxval(AT_BASE) == 0) return;
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  // By default an idle thread spins for milliseconds, on a core that a reader or another job needs.
  if (!error && setenv("GOMP_SPINCOUNT", "2000", 0) == 0) execv(self.c_str(), words);
}

}  // namespace gramscope::cli
