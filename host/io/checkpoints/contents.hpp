// What one checkpoint states: which tensors an optimiser owns, which dicts hold the others and
// under what names, and how far training had come.
#pragma once

#include <map>

#include "io/checkpoints/names.hpp"
#include "io/checkpoints/tree.hpp"

namespace gramscope::detail {

/// Tensors that were saved together: one state dict, or what lies loose beside such dicts.
struct Bundle {
  /// Without what differs between the checkpoints of a run. Empty for the only file.
  std::string file;
  std::string key;
  bool is_loose = false;

  // Savers differ in the rest, so it does not tell one bundle from another.
  std::string path = {};  ///< Of the file, as `Tree::name`.
  FileRank rank = {};
  bool is_model = false;      ///< Its key or its file's name says so.
  bool beside_model = false;  ///< That of another does.

  /// What `RunOptions::weights` would call it.
  std::string label() const {
    return key.empty() || (wrapper_rank(key) && !path.empty()) ? path : key;
  }
};

struct StoredTensor {
  /// In results. The model's own are as its state dict has them, and others follow their keys.
  std::string name;
  std::string own_name;     ///< Within its bundle.
  std::string stored_name;  ///< As `name`, but with the prefixes of wrappers.
  std::size_t bundle;
  bool of_optimizer;
  const Leaf* leaf;
  const Tree* tree;

  bool may_be_weight() const;
};

struct Contents {
  std::vector<Bundle> bundles;
  std::vector<StoredTensor> tensors;  ///< They point into the trees.
};

/// Only what lies under the file, folder, key or prefix that is `wanted`, if any. Throws
/// `invalid_input`, about `checkpoint`, where nothing does.
Contents contents_of(const std::vector<Tree>& trees, const std::string& wanted,
                     const std::string& checkpoint);

/// Whether any tensor may be a weight, by what the files state.
bool holds_weights(const std::vector<Tree>& trees);

/// The stored numbers that may count steps or epochs, by their paths.
struct Counters {
  std::map<std::string, double> steps;
  std::map<std::string, double> epochs;
};
Counters counters_of(const std::vector<Tree>& trees);

}  // namespace gramscope::detail
