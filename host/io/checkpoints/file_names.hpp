// What the name of a file says about it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace gramscope::detail {

/// "NAME-00002-of-00003.ENDING"
struct Shard {
  std::string before;
  std::size_t digits;
  std::string total;
  std::string after;

  static std::optional<Shard> in(const std::string& name);
  std::string name(int number) const;
};

/// By its ending: .safetensors, .pt, .pth, .ckpt, .bin, .t7, .tar, .npy or .npz.
bool is_weights_file(const std::filesystem::path& path);

/// A file's name without those endings, and without a shard's "-00001-of-00003".
std::string checkpoint_stem(const std::filesystem::path& path);

/// Whether a key or a file name speaks of training state: an optimiser, a scheduler, a generator.
bool names_training_state(std::string_view name);
/// Whether it speaks of a running average of the weights.
bool names_average(std::string_view name);

/// Sorted, and without hidden ones. Throws `unusable_path`.
std::vector<std::filesystem::path> entries_in(const std::filesystem::path& folder);

inline bool is_folder(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::is_directory(path, error);
}

}  // namespace gramscope::detail
