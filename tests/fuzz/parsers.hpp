// Every parser of ours, driven from bytes to values. Any input must give values or an `Error`.
#pragma once

#include <algorithm>
#include <map>
#include <sstream>
#include <string>

#include "gramscope/error.hpp"
#include "io/arrays/idx.hpp"
#include "io/arrays/npy.hpp"
#include "io/arrays/recording.hpp"
#include "io/checkpoints/checkpoint.hpp"
#include "io/checkpoints/distcp.hpp"
#include "io/checkpoints/order.hpp"
#include "io/checkpoints/safetensors.hpp"
#include "io/checkpoints/torch.hpp"
#include "io/inflate.hpp"
#include "io/labels.hpp"
#include "io/text/table.hpp"
#include "io/training_log.hpp"

namespace gramscope::fuzz {

using namespace detail;

/// Reads the last elements, which lie furthest into the file.
inline void touch(const Tensor& tensor) {
  Matrix values(1, std::min<Index>(tensor.count(), 300));
  if (values.cols() > 0) tensor.read(tensor.count() - values.cols(), values.view());
}

inline void touch(const Source& source) {
  const Index rows = std::min<Index>(source.rows(), 20);
  Matrix values(rows, std::min<Index>(source.cols(), 20));
  if (rows > 0 && values.cols() > 0)
    source.read(source.rows() - rows, source.cols() - values.cols(), values.view());
}

inline void touch(const Tree& tree) {
  for (const Leaf& leaf : tree.leaves) {
    if (leaf.is_readable()) touch(leaf.tensor);
  }
  const std::vector trees{tree};
  contents_of(trees, "", "input");
  counters_of(trees);
}

inline const std::map<std::string, void (*)(const SharedBytes&)>& parsers() {
  static const std::map<std::string, void (*)(const SharedBytes&)> all{
      {"npy", [](const SharedBytes& bytes) { touch(*matrix_of(read_npy(bytes))); }},
      {"npy_labels", [](const SharedBytes& bytes) { labels_in_npy(bytes); }},
      {"idx",
       [](const SharedBytes& bytes) {
         touch(*matrix_of(read_idx(bytes->head(2) == kGzipMagic ? gunzip(bytes) : bytes)));
       }},
      {"text",
       [](const SharedBytes& bytes) {
         touch(*read_table(*bytes, {.label_column = bytes->size() % 2 == 0 ? "" : "-1"}));
       }},
      {"text_labels", [](const SharedBytes& bytes) { labels_in_text(*bytes, 3); }},
      {"safetensors", [](const SharedBytes& bytes) { touch(read_safetensors(bytes)); }},
      {"recording",
       [](const SharedBytes& bytes) {
         const Recording recording(bytes);
         std::vector<float> row(recording.cols());
         for (Index at = 0; at < recording.rows(); ++at)
           recording.read(at, 0, view_of(row.data(), 1, recording.cols()));
       }},
      // The chunks are the seed's own archives, which follow its pickle.
      {"distcp",
       [](const SharedBytes& bytes) {
         const auto start = static_cast<Index>(std::min(bytes->head(bytes->size()).find("PK\3\4"),
                                                        static_cast<std::size_t>(bytes->size())));
         touch(read_distcp({bytes}, [&](const std::string& name) {
           return slice_of(name, bytes, start, bytes->size() - start);
         }));
       }},
      {"training_log", [](const SharedBytes& bytes) { read_training_log(*bytes); }},
      {"shard_index", [](const SharedBytes& bytes) { read_shard_index(*bytes); }},
      {"zip", [](const SharedBytes& bytes) { touch(read_tree(bytes)); }},
      // Without the archive around it, so that every byte reaches the pickle.
      {"pickle",
       [](const SharedBytes& bytes) {
         const SharedBytes storage = bytes_in_memory("storage", std::string(256, '\0'));
         std::vector<ZipMember> members{{"a/data.pkl", bytes}};
         for (int key = 0; key < 40; ++key)
           members.push_back({"a/data/" + std::to_string(key), storage});
         touch(read_torch(storage, members));
       }},
      {"names", [](const SharedBytes& bytes) {
         std::vector<Checkpoint> candidates;
         std::istringstream lines(bytes->head(2000));
         for (std::string line; std::getline(lines, line);) candidates.push_back({line});
         const auto unreadable = [](const Checkpoint&) { return std::nullopt; };
         order_checkpoints(main_series(candidates, "", unreadable), false,
                           {unreadable, [](const auto&) { return RunSample(); }});
       }}};
  return all;
}

/// Returns whether the parser accepted the input.
inline bool parse(const std::string& parser, std::string input) {
  try {
    parsers().at(parser)(bytes_in_memory("input", std::move(input)));
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace gramscope::fuzz
