#include "cpu/machine.hpp"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace gramscope::detail {
namespace {

namespace fs = std::filesystem;

/// The number after `key` in a file, or its first word without a key. Nothing for "max".
std::optional<Index> number_in(const fs::path& file, const std::string& key = "") {
  std::ifstream stream(file);
  for (std::string word; !key.empty() && word != key && stream >> word;) {
  }
  Index number = 0;
  if (stream >> number) return number;
  return std::nullopt;
}

/// This process's cgroup and its ancestors, in the unified tree and in that of `controller`.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream stream(root / "proc/self/cgroup");
  for (std::string line; std::getline(stream, line);) {
    std::istringstream fields(line);
    std::string id, controllers, group;
    std::getline(std::getline(std::getline(fields, id, ':'), controllers, ':'), group);
    const bool listed = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!controllers.empty() && !listed) continue;
    folders.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path& part : fs::path(group).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

}  // namespace

Index free_host_memory(const fs::path& root) {
  const std::optional<Index> kibibytes = number_in(root / "proc/meminfo", "MemAvailable:");
  Index bytes = kibibytes ? *kibibytes * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    for (const auto& [limit_file, used_key] :
         {std::pair{"memory.max", "anon"}, std::pair{"memory.limit_in_bytes", "total_rss"}}) {
      // The page cache counts towards the limit too, but gives way.
      const Index used = number_in(folder / "memory.stat", used_key).value_or(0);
      if (const auto limit = number_in(folder / limit_file)) bytes = std::min(bytes, *limit - used);
    }
  }
  return std::max<Index>(bytes, 0);
}

int default_threads(const fs::path& root, const Team& team) {
  if (std::getenv("OMP_NUM_THREADS") != nullptr) return omp_get_max_threads();
  Index threads = omp_get_num_procs() / team.core_sharers;
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    Index quota = number_in(folder / "cpu.cfs_quota_us").value_or(0);
    Index period = number_in(folder / "cpu.cfs_period_us").value_or(0);
    std::ifstream(folder / "cpu.max") >> quota >> period;
    if (quota > 0 && period > 0)
      threads = std::min(threads, (quota + period - 1) / period / team.local_size);
  }
  return static_cast<int>(std::max<Index>(threads, 1));
}

}  // namespace gramscope::detail
