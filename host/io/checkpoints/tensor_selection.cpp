#include "io/checkpoints/tensor_selection.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "core/options.hpp"
#include "core/text.hpp"
#include "io/checkpoints/file_names.hpp"

namespace gramscope::detail {
namespace {

/// DataParallel puts "module." in front; torch.compile and others wrap at any depth.
std::string without_wrappers(std::string name) {
  for (const std::string wrapper :
       {"_orig_mod.", "_fsdp_wrapped_module.", "_checkpoint_wrapped_module."}) {
    for (auto at = name.find(wrapper); at != std::string::npos; at = name.find(wrapper))
      name.erase(at, wrapper.size());
  }
  return name;
}

void strip_common_wrappers(std::vector<std::string>& names) {
  constexpr std::string_view kPrefix = "module.";
  // Only where all have it, since a model may have a part of that name.
  while (!names.empty() && std::ranges::all_of(names, [&](const std::string& name) {
    return name.starts_with(kPrefix);
  })) {
    for (std::string& name : names) name.erase(0, kPrefix.size());
  }
}

std::string skipped(const std::set<std::string>& names, const std::string& what) {
  std::vector<std::string> quoted(names.size());
  std::ranges::transform(names, quoted.begin(), quote);
  return fmt::format("skipped {} {}: {}", counted(std::ssize(names), "tensor"), what,
                     listing(quoted, 2));
}

}  // namespace

bool TensorSelection::matches_any(const std::vector<std::string>& patterns, const std::string& name,
                                  const std::string& stored_name) {
  bool any = false;
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& text) {
      return text.find(pattern) != std::string::npos ||
             fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
    };
    if (!matches(name) && !matches(stored_name)) continue;
    used_patterns_.insert(pattern);
    any = true;
  }
  return any;
}

TensorsByName TensorSelection::select(const std::string& checkpoint, Weights weights) {
  notes_.insert(weights.notes.begin(), weights.notes.end());
  std::vector<std::string> names;
  names.reserve(weights.tensors.size());
  for (const NamedTensor& named : weights.tensors) names.push_back(without_wrappers(named.name));
  strip_common_wrappers(names);

  TensorsByName selected;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const std::string& name = example_ = names[index];
    NamedTensor& named = weights.tensors[index];
    const bool included =
        options_.include.empty() || matches_any(options_.include, name, named.name);
    if (matches_any(options_.exclude, name, named.name) || !included) {
      unwanted_.insert(name);
    } else if (!named.unreadable.empty()) {
      reject("{}: tensor {} is {}, which is not read; leave it out with {}", checkpoint,
             quote(name), named.unreadable, option::exclude(printable(name)));
    } else if (named.tensor.scalar.is_integer()) {
      integers_.insert(name);
    } else if (!options_.running_stats &&
               (name.ends_with("running_mean") || name.ends_with("running_var"))) {
      statistics_.insert(name);
    } else if (!selected.emplace(name, std::move(named.tensor)).second) {
      reject("{} holds two tensors named {}", checkpoint, quote(name));
    }
  }
  choose_copy(checkpoint, weights.chosen, selected);
  for (const auto& [name, tensor] : selected) {
    if (tensor.count() == 0) empty_.insert(name);
  }
  return selected;
}

/// A state dict may hold an average under a prefix of its own, as latent diffusion's model_ema.
void TensorSelection::choose_copy(const std::string& checkpoint, bool chosen,
                                  TensorsByName& tensors) {
  const auto prefix_of = [](const std::string& name) { return name.substr(0, name.find('.')); };
  const std::string& wanted = options_.weights;
  if (!wanted.empty() && !chosen) {
    std::erase_if(tensors,
                  [&](const auto& entry) { return !entry.first.starts_with(wanted + "."); });
    if (tensors.empty())
      reject("{} has no file, folder, key or prefix for {}", checkpoint,
             option::weights(printable(wanted)));
    return;
  }
  std::set<Shape> trained;
  std::map<std::string, std::set<Shape>> averages;
  for (const auto& [name, tensor] : tensors) {
    // An average has scalars of its own, such as its decay.
    if (tensor.count() > 1)
      (names_average(prefix_of(name)) ? averages[prefix_of(name)] : trained).insert(tensor.shape);
  }
  for (const auto& average : averages) {
    if (!std::ranges::includes(trained, average.second)) continue;
    std::erase_if(tensors,
                  [&](const auto& entry) { return prefix_of(entry.first) == average.first; });
    notes_.insert(fmt::format("left out {}, an averaged copy of the weights; {} chooses it",
                              quote(average.first), option::weights(printable(average.first))));
  }
}

std::vector<std::string> TensorSelection::finish() const {
  for (const auto* patterns : {&options_.include, &options_.exclude}) {
    for (const std::string& pattern : *patterns) {
      if (!used_patterns_.contains(pattern)) {
        reject("{} matches no tensor; give a piece of a name, such as {}, or a glob",
               quote(pattern), quote(example_));
      }
    }
  }
  std::vector<std::string> notes(notes_.begin(), notes_.end());
  if (!integers_.empty()) notes.push_back(skipped(integers_, "of integers or booleans"));
  if (!statistics_.empty())
    notes.push_back(skipped(statistics_, "of batch-norm running statistics (" +
                                             option::running_stats() + " keeps them)"));
  if (!empty_.empty())
    notes.push_back(
        skipped(empty_, "without elements, as sharded training leaves in place of weights"));
  if (!unwanted_.empty()) notes.push_back(skipped(unwanted_, "by " + option::selection()));
  return notes;
}

bool is_same_view(const Tensor& one, const Tensor& other) {
  return one.bytes == other.bytes && one.offset == other.offset && one.shape == other.shape &&
         one.strides == other.strides && one.scalar.size == other.scalar.size && one.count() > 0;
}

bool have_equal_values(const Tensor& one, const Tensor& other) {
  const Index total = one.count();
  bool equal = true;
  // Most pairs differ at once, so the pieces start small.
  for (Index first = 0, count = 16; equal && first < total;
       first += count, count = std::min<Index>(8 * count, 1 << 16)) {
    Matrix values(2, std::min(count, total - first));
    one.read(first, values.view().block(0, 0, 1, values.cols()));
    other.read(first, values.view().block(1, 0, 1, values.cols()));
    equal = std::equal(&values(0, 0), &values(1, 0), &values(1, 0));
  }
  one.bytes->release_buffers();
  other.bytes->release_buffers();
  return equal;
}

}  // namespace gramscope::detail
