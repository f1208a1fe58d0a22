#include "io/checkpoints/contents.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

#include "backend/array.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "io/checkpoints/file_names.hpp"

namespace gramscope::detail {
namespace {

using Leaves = std::vector<const Leaf*>;

bool is_float_array(const Leaf& leaf) {
  return !leaf.unreadable.empty() ||
         (!leaf.number && !leaf.scalar().is_integer() && leaf.tensor.count() != 1);
}

/// A matrix of integers may hold quantised weights.
bool has_type_of_weights(const Leaf& leaf) {
  return !leaf.number && (!leaf.scalar().is_integer() || leaf.tensor.shape.size() > 1);
}

/// An optimiser is whatever holds `state` and `param_groups`.
std::set<const Leaf*> optimizer_leaves(const Tree& tree) {
  std::set<std::string> optimizers;
  for (const Leaf& leaf : tree.leaves) {
    const std::string path = "." + leaf.path() + ".";
    if (const std::size_t at = path.find(".param_groups."); at != std::string::npos)
      optimizers.insert(path.substr(0, at + 1));
  }
  // Master weights and the like lie beside those two, but so may the model itself.
  std::set<const Leaf*> state, beside;
  bool has_other_weights = false;
  for (const Leaf& leaf : optimizers.empty() ? std::span<const Leaf>() : std::span(tree.leaves)) {
    const std::string path = "." + leaf.path() + ".";
    std::size_t dot = path.size() - 1;
    while (dot > 0 && !optimizers.contains(path.substr(0, dot + 1))) dot = path.rfind('.', dot - 1);
    const std::string_view rest = std::string_view(path).substr(dot + 1);
    if ((dot > 0 || optimizers.contains(".")) &&
        (rest.starts_with("state.") || rest.starts_with("param_groups."))) {
      state.insert(&leaf);
    } else if (dot > 0) {
      beside.insert(&leaf);
    } else {
      has_other_weights = has_other_weights || is_float_array(leaf);
    }
  }
  if (has_other_weights) state.merge(beside);
  return state;
}

/// Keeps the leaves under the shallowest key or prefix that is `wanted`.
void keep_wanted(std::vector<Leaves>& by_tree, const std::string& wanted) {
  const auto depth_of = [&](const Leaf* leaf) {
    const std::string path = "." + leaf->path() + ".";
    const std::size_t at = path.find("." + wanted + ".");
    return at == std::string::npos ? at
                                   : components_of(std::string_view(path).substr(0, at)).size();
  };
  std::size_t shallowest = std::string::npos;
  for (const Leaves& leaves : by_tree) {
    for (const Leaf* leaf : leaves) shallowest = std::min(shallowest, depth_of(leaf));
  }
  for (Leaves& leaves : by_tree) {
    std::erase_if(leaves, [&](const Leaf* leaf) {
      return shallowest == std::string::npos || depth_of(leaf) != shallowest;
    });
  }
}

/// The keys down to the dict that is called the model, or none.
std::vector<std::string> keys_of_model(Leaves leaves, const std::string& wanted) {
  std::vector<std::string> keys;
  std::size_t named = 0;
  for (std::size_t depth = 0;; ++depth) {
    std::erase_if(leaves, [&](const Leaf* leaf) { return leaf->keys.size() <= depth; });
    std::set<std::string> branches;
    for (const Leaf* leaf : leaves) branches.insert(leaf->keys[depth]);
    std::set<std::pair<int, std::string>> wrappers;
    for (const std::string& branch : branches) {
      if (const auto rank = branch == wanted ? -1 : wrapper_rank(branch))
        wrappers.emplace(*rank, branch);
    }
    // A lone key may lead to the model, as "app" does in {"app": {"model": ...}}.
    if (wrappers.empty() && (branches.size() != 1 || named > 0)) break;
    keys.push_back(wrappers.empty() ? *branches.begin() : wrappers.begin()->second);
    if (!wrappers.empty()) named = keys.size();
    std::erase_if(leaves, [&](const Leaf* leaf) { return leaf->keys[depth] != keys.back(); });
  }
  keys.resize(named);
  return keys;
}

/// torch.compile and others wrap at any depth.
std::string without_wrappers(std::string name) {
  for (const std::string_view wrapper :
       {"_orig_mod.", "_fsdp_wrapped_module.", "_checkpoint_wrapped_module."}) {
    for (auto at = name.find(wrapper); at != std::string::npos; at = name.find(wrapper))
      name.erase(at, wrapper.size());
  }
  return name;
}

/// DataParallel puts "module." in front. Only where all have it, since a part may have that name.
void strip_data_parallel(const std::vector<StoredTensor*>& tensors) {
  constexpr std::string_view kPrefix = "module.";
  while (std::ranges::all_of(
      tensors, [&](const StoredTensor* one) { return one->own_name.starts_with(kPrefix); })) {
    for (StoredTensor* one : tensors) {
      one->name.erase(one->name.size() - one->own_name.size(), kPrefix.size());
      one->own_name.erase(0, kPrefix.size());
    }
  }
}

bool has_repeats(std::span<const StoredTensor> tensors) {
  std::set<std::string_view> names;
  return !std::ranges::all_of(
      tensors, [&](const StoredTensor& one) { return names.insert(one.name).second; });
}

void add_file(const Tree& tree, const Leaves& leaves, const Bundle& file, const std::string& wanted,
              Contents& contents) {
  const std::set<const Leaf*> optimizer = optimizer_leaves(tree);
  Leaves arrays = leaves;
  std::erase_if(
      arrays, [&](const Leaf* leaf) { return optimizer.contains(leaf) || !is_float_array(*leaf); });
  const std::vector<std::string> model = keys_of_model(arrays, wanted);
  const bool has_dicts =
      std::ranges::any_of(arrays, [](const Leaf* leaf) { return !leaf->keys.empty(); });
  const bool is_one_array = tree.leaves.size() == 1 && tree.leaves[0].path() == "data";

  const std::size_t first = contents.tensors.size();
  std::map<std::tuple<bool, bool, std::string>, std::size_t> bundles;
  for (const Leaf* leaf : leaves) {
    const std::size_t shared = std::ranges::mismatch(leaf->keys, model).in2 - model.begin();
    const bool in_model = !model.empty() && shared == model.size();
    const bool in_branch = !in_model && shared < leaf->keys.size();
    Bundle bundle = file;
    bundle.key = in_model ? model.back() : in_branch ? leaf->keys[shared] : "";
    bundle.is_loose = !in_model && !in_branch && (has_dicts || is_one_array);
    bundle.is_model = in_model || (model.empty() && file.is_model);
    bundle.beside_model = file.beside_model || (!model.empty() && !in_model);
    const auto [place, is_new] =
        bundles.try_emplace({in_model, in_branch, bundle.key}, contents.bundles.size());
    if (is_new) contents.bundles.push_back(std::move(bundle));
    const std::string stored = leaf->path(shared);
    const std::string own = without_wrappers(leaf->path(in_branch ? shared + 1 : shared));
    contents.tensors.push_back({in_branch ? leaf->keys[shared] + "." + own : own, own, stored,
                                place->second, optimizer.contains(leaf), leaf, &tree});
  }

  const std::span own = std::span(contents.tensors).subspan(first);
  std::map<std::size_t, std::vector<StoredTensor*>> by_bundle;
  for (StoredTensor& tensor : own) by_bundle[tensor.bundle].push_back(&tensor);
  for (const auto& entry : by_bundle) strip_data_parallel(entry.second);
  if (!has_repeats(own)) return;
  for (StoredTensor& tensor : own) tensor.name = tensor.leaf->path();
}

/// Without endings and hashes, and without numbers unless they tell the files apart.
std::vector<std::string> file_labels(const std::vector<Tree>& trees) {
  std::vector<std::string> labels, without_numbers;
  std::map<std::string, int> counts;
  for (const Tree& tree : trees) {
    const std::filesystem::path path = tree.name;
    std::string label;
    for (const std::filesystem::path& folder : path.parent_path()) {
      if (!is_hash(folder.string())) label += folder.string() + ".";
    }
    const std::string stem = checkpoint_stem(path);
    labels.push_back(label += stem == "pytorch_model" ? "model" : stem);
    std::erase_if(label, [](char letter) { return letter >= '0' && letter <= '9'; });
    ++counts[without_numbers.emplace_back(label)];
  }
  for (std::size_t at = 0; at < labels.size(); ++at) {
    if (counts[without_numbers[at]] == 1) labels[at] = without_numbers[at];
  }
  return labels;
}

/// As "global_step" and "iter_num" do, and unlike "step_time", "best_step" or "loss_per_step". A
/// private counter, such as a scheduler's "_step_count", may as well count epochs.
bool counts_steps(std::string_view key) {
  const auto is_unit = [](const std::string& word) {
    return has_word(word, {"step", "steps", "timesteps", "iter", "iters", "iteration", "iterations",
                           "updates"});
  };
  const auto adds_no_meaning = [&](const std::string& word) {
    return is_unit(word) || has_word(word, {"global", "current", "cur", "train", "training",
                                            "total", "num", "n", "ss", "count", "epoch"});
  };
  const std::vector<std::string> words = words_of(key);
  return !key.starts_with('_') && std::ranges::any_of(words, is_unit) &&
         std::ranges::all_of(words, adds_no_meaning);
}

/// NaN unless it is a plain number, or a tensor of one.
double number_in(const Leaf& leaf) {
  double value = leaf.number.value_or(NAN);
  if (leaf.is_readable() && leaf.tensor.count() == 1) {
    leaf.tensor.read(0, view_of(&value, 1, 1));
    leaf.tensor.bytes->release_buffers();
  }
  return value;
}

}  // namespace

bool StoredTensor::may_be_weight() const { return !of_optimizer && has_type_of_weights(*leaf); }

Contents contents_of(const std::vector<Tree>& trees, const std::string& wanted,
                     const std::string& checkpoint) {
  const auto is_wanted = [&](const Tree& tree) { return is_named(tree.name, wanted); };
  const bool wants_file = std::ranges::any_of(trees, is_wanted);
  const std::string wanted_key = wants_file ? "" : wanted;
  std::vector<Leaves> leaves(trees.size());
  for (std::size_t at = 0; at < trees.size(); ++at) {
    for (const Leaf& leaf : trees[at].leaves) {
      if (!leaf.number && (!wants_file || is_wanted(trees[at]))) leaves[at].push_back(&leaf);
    }
  }
  if (!wanted_key.empty()) {
    keep_wanted(leaves, wanted_key);
    if (std::ranges::all_of(leaves, &Leaves::empty))
      reject("{} has no file, folder, key or prefix for {}", checkpoint,
             option::weights(printable(wanted)));
  }

  std::vector<std::pair<FileRank, std::size_t>> files;
  bool has_model = false;
  for (std::size_t at = 0; at < trees.size(); ++at) {
    const FileRank rank = files.emplace_back(FileRank::of(trees[at].name), at).first;
    has_model =
        has_model || (rank.is_usual && std::ranges::any_of(leaves[at], [](const Leaf* leaf) {
                        return is_float_array(*leaf);
                      }));
  }
  std::ranges::sort(files);
  const std::vector<std::string> labels = file_labels(trees);
  Contents contents;
  std::set<std::string> taken;
  for (const auto& [rank, at] : files) {
    const std::size_t first = contents.tensors.size();
    const Bundle file{.file = labels[at],
                      .key = "",
                      .path = trees[at].name,
                      .rank = rank,
                      .is_model = rank.is_usual,
                      .beside_model = has_model && !rank.is_usual && !names_part(trees[at].name)};
    add_file(trees[at], leaves[at], file, wanted_key, contents);
    // A file's tensors keep their names unless a better file has one of them.
    const std::span own = std::span(contents.tensors).subspan(first);
    const bool clashes = std::ranges::any_of(own, [&](const StoredTensor& tensor) {
      return !tensor.of_optimizer && taken.contains(tensor.name);
    });
    for (StoredTensor& tensor : own) {
      if (clashes || taken.contains(tensor.name)) tensor.name = labels[at] + "." + tensor.name;
      if (!taken.insert(tensor.name).second)
        reject("{} holds two tensors named {}", checkpoint, quote(tensor.name));
    }
  }
  return contents;
}

bool holds_weights(const std::vector<Tree>& trees) {
  return std::ranges::any_of(trees, [](const Tree& tree) {
    const std::set<const Leaf*> optimizer = optimizer_leaves(tree);
    return std::ranges::any_of(tree.leaves, [&](const Leaf& leaf) {
      return has_type_of_weights(leaf) && !optimizer.contains(&leaf);
    });
  });
}

Counters counters_of(const std::vector<Tree>& trees) {
  Counters counters;
  for (const Tree& tree : trees) {
    const std::set<const Leaf*> optimizer = optimizer_leaves(tree);
    for (const Leaf& leaf : tree.leaves) {
      const std::string_view key = last_component(leaf.name);
      const bool is_epoch = key == "epoch" || key == "current_epoch";
      if ((!is_epoch && !counts_steps(key)) || optimizer.contains(&leaf) ||
          names_optimizer(leaf.path()))
        continue;
      const double value = number_in(leaf);
      if (value >= 0 && value < 0x1p53 && (is_epoch || value == std::floor(value)))
        (is_epoch ? counters.epochs : counters.steps).emplace(leaf.path(), value);
    }
  }
  return counters;
}

}  // namespace gramscope::detail
