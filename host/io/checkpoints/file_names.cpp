#include "io/checkpoints/file_names.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

namespace fs = std::filesystem;

bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  const std::string lower = lowercase(name);
  for (std::size_t at = 0, end = 0; at < lower.size(); at = end + 1) {
    end = std::min(lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz", at), lower.size());
    if (std::ranges::count(words, lower.substr(at, end - at)) > 0) return true;
  }
  return false;
}

}  // namespace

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

bool names_training_state(std::string_view name) {
  // Megatron keeps its weights in this file.
  return !name.starts_with("model_optim_rng") &&
         has_word(name, {"optimizer", "optimizers", "optimiser", "optim", "opt", "scheduler",
                         "schedulers", "sched", "rng", "random", "scaler", "sampler", "args",
                         "callbacks", "dataloader", "trainer"});
}

bool names_average(std::string_view name) {
  return has_word(name, {"ema", "swa", "averaged", "average", "averaging"});
}

bool is_weights_file(const fs::path& path) {
  constexpr std::array<std::string_view, 9> kEndings{
      ".t7", ".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".tar", ".npy", ".npz"};
  return std::ranges::count(kEndings, lowercase(path.extension().string())) > 0;
}

std::string checkpoint_stem(const fs::path& path) {
  if (const auto shard = Shard::in(path.filename())) return shard->before;
  fs::path name = path.filename();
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

}  // namespace gramscope::detail
