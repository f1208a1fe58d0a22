// The safetensors format: the length of a JSON header, the header, and little-endian C-order data.
#pragma once

#include <map>

#include "io/checkpoints/tree.hpp"
#include "io/output_file.hpp"

namespace gramscope::detail {

/// With the numbers in its metadata.
Tree read_safetensors(const SharedBytes& bytes);

/// The `weight_map` of a sharded checkpoint's index: the file of each tensor.
std::map<std::string, std::string> read_shard_index(const Bytes& bytes);

/// Writes the parts one after another, from the pieces of one long row.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const std::filesystem::path& path, const std::vector<Part>& parts,
                    ElementType type);
  Index size() const { return size_; }
  void expect(double bytes) const { file_.expect(bytes); }
  void write(Index first_col, ConstMatrixView row);
  void finish() { file_.finish(); }

 private:
  OutputFile file_;
  Index data_offset_ = 0;
  Index size_ = 0;
};

}  // namespace gramscope::detail
