#include "io/checkpoints/checkpoint.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "io/arrays/npy.hpp"
#include "io/arrays/npz.hpp"
#include "io/checkpoints/distcp.hpp"
#include "io/checkpoints/file_names.hpp"
#include "io/checkpoints/safetensors.hpp"
#include "io/checkpoints/torch.hpp"

namespace gramscope::detail {
namespace {

namespace fs = std::filesystem;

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
    if (!files_by_tensor.empty() &&
        std::ranges::count(files_by_tensor, file, [](const auto& entry) { return entry.second; }) ==
            0)
      all.notes.push_back("read the shard " + printable(file) + ", which the index omits");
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

bool is_model_file(const fs::path& path) {
  if (std::error_code error; !fs::is_regular_file(path, error)) return false;
  const SharedBytes bytes = open_file(path);
  return path.extension() == ".safetensors" || (is_zip(*bytes) && is_torch(read_zip(bytes)));
}

Weights read_weights(const SharedBytes& bytes, const std::string& wanted) {
  reject_lfs_pointer(*bytes);
  if (is_npy(*bytes)) return {{{"data", read_npy(bytes)}}};
  if (!is_zip(*bytes)) return read_safetensors(bytes);
  std::vector<ZipMember> members = read_zip(bytes);
  return is_torch(members) ? read_torch(bytes, members, wanted)
                           : read_npz(bytes, std::move(members));
}

Weights read_checkpoint(const fs::path& path, const std::string& wanted) {
  if (path.filename() == ".metadata") {
    const auto open = [&](const std::string& name) {
      if (!fs::exists(path.parent_path() / name))
        reject("{} lacks {}", path.parent_path().string(), printable(name));
      return open_file(path.parent_path() / name);
    };
    return read_distcp(*open(".metadata"), open);
  }
  std::map<std::string, std::string> files_by_tensor;
  std::set<std::string> files;
  if (path.string().ends_with(".index.json")) {
    files_by_tensor = read_shard_index(*open_file(path));
    for (const auto& entry : files_by_tensor) files.insert(entry.second);
  } else if (Shard::in(path.filename())) {
    files.insert(path.filename());
  } else {
    return read_weights(open_file(path), wanted);
  }
  // A shard's name tells of the others, which an index may omit.
  if (const auto shard = files.empty() ? std::nullopt : Shard::in(*files.begin())) {
    for (int number = 1; number <= std::stoi(shard->total); ++number) {
      if (files_by_tensor.empty() || fs::exists(path.parent_path() / shard->name(number)))
        files.insert(shard->name(number));
    }
  }
  return read_shards(path, files_by_tensor, files);
}

}  // namespace gramscope::detail
