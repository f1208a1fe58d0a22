// What the name of a file says about it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace gramscope::detail {

inline constexpr std::string_view kShardIndex = ".index.json";

/// "NAME-00002-of-00003.ENDING"
struct Shard {
  std::string before;
  std::size_t digits;
  std::string total;
  std::string after;

  static std::optional<Shard> in(const std::string& name);
  std::string name(int number) const;
};

/// By its ending: .safetensors, .pt, .pth, .ckpt, .bin, .t7, .tar, .npy, .npz or .zip.
bool is_weights_file(const std::filesystem::path& path);

/// A file's name without those endings, and without a shard's "-00001-of-00003".
std::string checkpoint_stem(const std::filesystem::path& path);

/// A shard's name without the "shard-00002-" that each rank's file has in front.
std::string without_rank(const std::string& name);

bool is_hash(std::string_view name);

/// One of the files in which DeepSpeed's ZeRO keeps flat pieces of a model or its optimiser.
bool is_zero_partition(const std::filesystem::path& path);

/// Whether `RunOptions::weights` names this file of a checkpoint, or a folder on the way to it.
bool is_named(const std::filesystem::path& relative, const std::string& wanted);

/// Sorted, and without hidden ones. Throws `unusable_path`.
std::vector<std::filesystem::path> entries_in(const std::filesystem::path& folder);

/// A hub's cache has its files four folders below the step.
inline constexpr int kDeepestFolder = 5;
std::vector<std::filesystem::path> files_below(const std::filesystem::path& folder,
                                               int depth = kDeepestFolder);

inline bool is_folder(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::is_directory(path, error);
}

}  // namespace gramscope::detail
