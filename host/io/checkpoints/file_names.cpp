#include "io/checkpoints/file_names.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace gramscope::detail {

namespace fs = std::filesystem;

std::optional<Shard> Shard::in(const std::string& name) {
  constexpr const char* kDigits = "0123456789";
  const std::size_t middle = name.rfind("-of-");
  if (middle == std::string::npos || middle == 0) return std::nullopt;
  const std::size_t dash = name.find_last_not_of(kDigits, middle - 1);
  const std::size_t end = name.find_first_not_of(kDigits, middle + 4);
  if (dash == std::string::npos || name[dash] != '-' || dash + 1 == middle ||
      end == std::string::npos || end == middle + 4 || end > middle + 10 || name[end] != '.') {
    return std::nullopt;
  }
  return Shard{name.substr(0, dash), middle - dash - 1, name.substr(middle + 4, end - middle - 4),
               name.substr(end)};
}

std::string Shard::name(int number) const {
  return fmt::format("{}-{:0{}}-of-{}{}", before, number, digits, total, after);
}

std::string without_rank(const std::string& name) {
  constexpr std::string_view kPrefix = "shard-";
  const std::size_t end = name.find_first_not_of("0123456789", kPrefix.size());
  const bool has_rank = name.starts_with(kPrefix) && end != std::string::npos &&
                        end > kPrefix.size() && name[end] == '-' && Shard::in(name.substr(end + 1));
  return has_rank ? name.substr(end + 1) : name;
}

bool is_hash(std::string_view name) {
  return name.size() >= 16 && name.find_first_not_of("0123456789abcdef-") == std::string::npos &&
         name.find_first_of("abcdef") != std::string::npos;
}

bool is_zero_partition(const fs::path& path) {
  return path.filename().string().find("zero_pp_rank_") != std::string::npos;
}

bool is_named(const fs::path& relative, const std::string& wanted) {
  return !wanted.empty() && (std::count(relative.begin(), relative.end(), wanted) > 0 ||
                             relative == wanted || checkpoint_stem(relative) == wanted);
}

bool is_weights_file(const fs::path& path) {
  constexpr std::array<std::string_view, 10> kEndings{
      ".t7", ".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".tar", ".npy", ".npz", ".zip"};
  return std::ranges::count(kEndings, lowercase(path.extension().string())) > 0;
}

std::string checkpoint_stem(const fs::path& path) {
  if (const auto shard = Shard::in(without_rank(path.filename()))) return shard->before;
  fs::path name = path.filename();
  if (name.string().ends_with(kShardIndex)) name = name.stem().stem();
  while (is_weights_file(name)) name = name.stem();
  return name;
}

std::vector<fs::path> entries_in(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!entry.path().filename().string().starts_with('.')) entries.push_back(entry.path());
  }
  if (error)
    throw Error(ErrorKind::unusable_path,
                fmt::format("cannot read {}: {}", folder.string(), error.message()));
  std::ranges::sort(entries);
  return entries;
}

std::vector<fs::path> files_below(const fs::path& folder, int depth) {
  std::vector<fs::path> files;
  for (const fs::path& entry : entries_in(folder)) {
    if (!is_folder(entry)) {
      files.push_back(entry);
    } else if (depth > 0) {
      std::ranges::copy(files_below(entry, depth - 1), std::back_inserter(files));
    }
  }
  return files;
}

}  // namespace gramscope::detail
