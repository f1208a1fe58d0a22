#include "io/checkpoints/checkpoint.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/text.hpp"
#include "io/arrays/npy.hpp"
#include "io/arrays/npz.hpp"
#include "io/checkpoints/safetensors.hpp"
#include "io/checkpoints/torch.hpp"

namespace gramscope::detail {
namespace {

namespace fs = std::filesystem;

/// "NAME-00002-of-00003.ENDING"
struct Shard {
  std::string before;
  std::size_t digits;
  std::string total;
  std::string after;

  static std::optional<Shard> in(const std::string& name) {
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
  std::string name(int number) const {
    return fmt::format("{}-{:0{}}-of-{}{}", before, number, digits, total, after);
  }
};

NamedTensor npy_tensor(std::string name, const SharedBytes& bytes,
                       std::vector<std::string>& notes) {
  const NpyHeader header = read_npy_header(*bytes);
  if (header.scalar()) return {std::move(name), read_npy(bytes)};
  if (header.descr.find_first_of("OUS") == 1) {
    notes.push_back("skipped " + quote(name) + ", which holds text or objects");
    return {};
  }
  return {std::move(name), {}, "of type " + printable(header.descr)};
}

Weights read_npz(const SharedBytes& archive, std::vector<ZipMember> members) {
  Weights weights;
  for (ZipMember& member : npz_arrays(std::move(members))) {
    NamedTensor named = npy_tensor(member.name, member.bytes, weights.notes);
    if (named.tensor.bytes) locate_in_archive(member, archive, named.tensor);
    if (!named.name.empty()) weights.tensors.push_back(std::move(named));
  }
  return weights;
}

Weights read_shards(const fs::path& origin,
                    const std::map<std::string, std::string>& files_by_tensor,
                    const std::set<std::string>& files) {
  Weights all;
  std::set<std::string> found;
  for (const std::string& file : files) {
    if (std::error_code error; !fs::exists(origin.parent_path() / file, error)) {
      const auto owner =
          std::ranges::find(files_by_tensor, file, [](const auto& entry) { return entry.second; });
      reject("{}: the shard {} is missing{}", origin.parent_path().string(), printable(file),
             owner == files_by_tensor.end() ? "" : ", with tensor " + quote(owner->first));
    }
    for (NamedTensor& named : read_weights(open_file(origin.parent_path() / file)).tensors) {
      // A tensor in two shards is read from the one that the index names.
      const auto listed = files_by_tensor.find(named.name);
      if (listed != files_by_tensor.end() && listed->second != file) continue;
      found.insert(named.name);
      all.tensors.push_back(std::move(named));
    }
  }
  for (const auto& [tensor, file] : files_by_tensor) {
    if (!found.contains(tensor))
      reject("{}: tensor {} is not in {}, where the index puts it", origin.string(), quote(tensor),
             printable(file));
  }
  return all;
}

}  // namespace

bool is_weights_file(const fs::path& path) {
  constexpr std::array<std::string_view, 8> kEndings{".safetensors", ".pt",  ".pth", ".ckpt",
                                                     ".bin",         ".tar", ".npy", ".npz"};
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

void reject_unread_format(const fs::path& path) {
  const std::string name = path.filename();
  if (name.ends_with(".distcp")) {
    reject(
        "{} is an FSDP distributed checkpoint; convert each with `python -m "
        "torch.distributed.checkpoint.format_utils "
        "dcp_to_torch FOLDER FILE.pt`",
        path.parent_path().string());
  }
  if (name.find("zero_pp_rank_") != std::string::npos) {
    reject(
        "{} is a DeepSpeed ZeRO checkpoint; convert each with the zero_to_fp32.py that DeepSpeed "
        "saves beside it",
        path.parent_path().string());
  }
  std::error_code error;
  if (fs::is_directory(path, error)) {
    if (const auto file = weights_file_in(path)) reject_unread_format(*file);
  } else if (is_weights_file(path) && fs::is_regular_file(path, error)) {
    const SharedBytes bytes = open_file(path);
    reject_lfs_pointer(*bytes);
    if (is_legacy_torch(*bytes)) {
      reject(
          "{0} is in PyTorch's legacy format, which is not a zip file; if you trust it, convert it "
          "with "
          "`torch.save(torch.load(PATH, weights_only=False), NEW_PATH)`",
          path.string());
    }
  }
}

bool is_model_file(const fs::path& path) {
  if (std::error_code error; !fs::is_regular_file(path, error)) return false;
  const SharedBytes bytes = open_file(path);
  return path.extension() == ".safetensors" || (is_zip(*bytes) && is_torch(read_zip(bytes)));
}

std::optional<fs::path> weights_file_in(const fs::path& folder) {
  const std::vector<fs::path> entries = entries_in(folder);
  for (const char* stem : {"model.safetensors", "pytorch_model.bin", "adapter_model.safetensors",
                           "adapter_model.bin", "diffusion_pytorch_model.safetensors",
                           "diffusion_pytorch_model.bin", "model.pt", "model.pth"}) {
    for (const char* ending : {"", ".index.json"}) {
      fs::path usual = folder / (std::string(stem) + ending);
      if (std::ranges::binary_search(entries, usual)) return usual;
    }
  }
  std::map<std::string, fs::path> candidates;
  for (const fs::path& entry : entries) {
    const std::string name = entry.filename();
    if (std::error_code error; fs::is_directory(entry, error)) {
      // Where the Trainer puts the formats that are not read.
      if (name.starts_with("global_step") || name.starts_with("pytorch_model"))
        reject_unread_format(entry);
    } else if (!is_weights_file(entry) || names_training_state(name)) {
      if (name.ends_with(".distcp") || name.find("zero_pp_rank_") != std::string::npos)
        reject_unread_format(entry);
    } else {
      candidates.emplace(checkpoint_stem(entry), entry);
    }
  }
  if (candidates.size() != 1) return std::nullopt;
  return candidates.begin()->second;
}

Weights read_weights(const SharedBytes& bytes) {
  reject_lfs_pointer(*bytes);
  if (is_npy(*bytes)) return {{{"data", read_npy(bytes)}}};
  if (!is_zip(*bytes)) return read_safetensors(bytes);
  std::vector<ZipMember> members = read_zip(bytes);
  return is_torch(members) ? read_torch(bytes, members) : read_npz(bytes, std::move(members));
}

Weights read_checkpoint(const fs::path& path) {
  if (std::error_code error; fs::is_directory(path, error)) {
    const auto file = weights_file_in(path);
    if (!file) reject("{} holds no weights, or several files that could be them", path.string());
    return read_checkpoint(*file);
  }
  std::map<std::string, std::string> files_by_tensor;
  std::set<std::string> files;
  if (path.string().ends_with(".index.json")) {
    files_by_tensor = read_shard_index(*open_file(path));
    for (const auto& entry : files_by_tensor) files.insert(entry.second);
  } else if (const auto shard = Shard::in(path.filename())) {
    for (int number = 1; number <= std::stoi(shard->total); ++number)
      files.insert(shard->name(number));
  } else {
    return read_weights(open_file(path));
  }
  return read_shards(path, files_by_tensor, files);
}

}  // namespace gramscope::detail
