#include "io/arrays/npz.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "io/inflate.hpp"

namespace gramscope::detail {

std::vector<ZipMember> npz_arrays(std::vector<ZipMember> members) {
  std::erase_if(members, [](const ZipMember& member) { return !member.name.ends_with(".npy"); });
  for (ZipMember& member : members) member.name.resize(member.name.size() - 4);
  return members;
}

SharedBytes npz_array(const SharedBytes& archive, const std::string& key) {
  const std::vector<ZipMember> arrays = npz_arrays(read_zip(archive));
  if (arrays.empty()) {
    reject(
        "{} is a zip archive without NumPy arrays; save a spreadsheet as CSV, and give PyTorch "
        "checkpoints to `pca` as a folder or a list",
        archive->name());
  }
  const auto holds = [&](std::string_view name) {
    return std::ranges::count(arrays, name, &ZipMember::name) > 0;
  };
  // What scipy.sparse.save_npz writes for every format. No one of its arrays is the matrix.
  const bool has_positions = holds("indptr") || holds("row") || holds("coords") || holds("offsets");
  if (holds("data") && holds("shape") && holds("format") && has_positions) {
    reject(
        "{} holds a sparse matrix, which is not read; convert it with "
        "numpy.save(NEW_PATH, scipy.sparse.load_npz(PATH).toarray())",
        archive->name());
  }
  const auto found = key.empty() && arrays.size() == 1
                         ? arrays.begin()
                         : std::ranges::find(arrays, key, &ZipMember::name);
  if (found != arrays.end()) return found->deflated ? spooled(*found->bytes) : found->bytes;
  std::vector<std::string> keys(arrays.size());
  std::ranges::transform(arrays, keys.begin(),
                         [](const ZipMember& array) { return quote(array.name); });
  reject("{0} holds {1}{2}; pick one as {0}:KEY", archive->name(), listing(keys),
         key.empty() ? "" : ", but no " + quote(key));
}

}  // namespace gramscope::detail
