#include "io/checkpoints/selection.hpp"

#include <algorithm>
#include <cmath>

#include "core/options.hpp"
#include "io/checkpoints/copies.hpp"
#include "io/checkpoints/ties.hpp"

namespace gramscope::detail {
namespace {

template <class Predicate>
Candidates those(Candidates candidates, const Predicate& holds) {
  std::erase_if(candidates, [&](const Candidate* one) { return !holds(*one); });
  return candidates;
}

bool is_float_weight(const Candidate& one) {
  return !one.is_readable || (!one.scalar.is_integer() && one.size > 1);
}

bool is_moving_weight(const Candidate& one) { return is_float_weight(one) && moves(one); }

/// Tells the tensors that are named as parameters are, or as some of these.
class ParameterNames {
 public:
  explicit ParameterNames(const Candidates& model) {
    for (const Candidate* one : model) endings_.insert(last_component(one->name));
  }
  bool operator()(const Candidate& one) const {
    const std::string_view ending = last_component(one.name);
    return names_parameter(ending) || (endings_.contains(ending) && !words_of(ending).empty());
  }

 private:
  std::set<std::string_view> endings_;
};

/// For an optimiser that was saved without its `param_groups`.
void leave_out_named_optimizers(TensorTable& table) {
  const auto in_named_file = [&](const Candidate& one) {
    return names_optimizer(table.bundle_of(one).file);
  };
  Candidates named, others;
  for (Candidate* one : table.kept())
    (names_optimizer(one->name) || in_named_file(*one) ? named : others).push_back(one);
  if (named.empty() || those(others, is_float_weight).empty()) return;
  const ParameterNames is_parameter(others);
  std::set<Shape> shapes;
  for (const Candidate* one : others) shapes.insert(one->shape);
  // A model's file may be named after its optimiser, but then it has parameters of its own.
  std::set<std::size_t> models;
  for (const Candidate* one : named) {
    if (!names_optimizer(one->name) && is_parameter(*one) && !shapes.contains(one->shape))
      models.insert(one->bundle);
  }
  leave_out(those(named, [&](const Candidate& one) { return !models.contains(one.bundle); }),
            Reason::optimizer);
}

/// A whole file that stays as it is, or a dict beside the model or the model beside one: a base
/// under its adapter, or a reference. Frozen layers among moving ones stay, and add nothing.
void leave_out_frozen_bundles(TensorTable& table) {
  std::map<std::pair<std::string, std::string>, Candidates> units;
  for (Candidate* one : table.kept()) {
    const Bundle& bundle = table.bundle_of(*one);
    const bool stands_alone = bundle.is_model != bundle.rank.is_usual || bundle.beside_model;
    if (!names_part(bundle.path))
      units[{bundle.file, stands_alone ? bundle.key : ""}].push_back(one);
  }
  if (those(table.kept(), is_moving_weight).empty()) return;
  for (const auto& entry : units) {
    const Candidates& unit = entry.second;
    if (!those(unit, is_float_weight).empty() && are_frozen(unit))
      leave_out(unit, Reason::frozen, table.bundle_of(*unit[0]).label());
  }
}

/// Scripts save losses, predictions and much else beside the model. A second network is kept: it is
/// a dict of parameters, or too large to be a record.
void leave_out_records(TensorTable& table) {
  const auto is_beside = [&](const Candidate& one) { return table.bundle_of(one).beside_model; };
  const Candidates model = those(
      table.kept(), [&](const Candidate& one) { return !is_beside(one) && is_float_weight(one); });
  const Index model_size = size_of_all(model);
  const ParameterNames is_parameter(model);
  for (const Candidates& tensors : kept_by_bundle(table)) {
    const Bundle& bundle = table.bundle_of(*tensors[0]);
    const auto is_irregular = [](const Candidate& one) { return !one.problem.empty(); };
    if (model.empty() || !bundle.beside_model) {
      // Beside other dicts, only what fits no column is known to be a record.
      const auto is_record = [&](const Candidate& one) {
        return bundle.is_loose && one.is_readable && is_irregular(one) && one.shape.size() < 2 &&
               one.size < model_size && !names_parameter(one.name);
      };
      leave_out(those(tensors, is_record), Reason::beside_model);
    } else if (bundle.is_loose) {
      for (Candidate* one : tensors) {
        if (is_parameter(*one)) continue;
        leave_out({one}, Reason::beside_model);
        if (one->size <= model_size || !is_moving_weight(*one) || is_redrawn(*one) ||
            names_metric(one->name) || !one->patterns.empty())
          continue;
        reject(
            "{}: {} lies beside the model, but is larger and moves as weights do; leave it out "
            "with "
            "{}, or add it with {} and {}",
            table.checkpoints[0].place.string(), quote(one->name),
            option::exclude(printable(one->name)), option::include("'*'"),
            option::include(printable(one->name)));
      }
    } else if (those(tensors, is_parameter).empty() &&
               (10 * size_of_all(tensors) < model_size || !those(tensors, is_irregular).empty())) {
      leave_out(tensors, Reason::beside_model);
    }
  }
}

std::string_view module_of(std::string_view name) {
  return name.substr(0, name.size() - last_component(name).size());
}

/// Integers are indices, masks and counters, unless they are quantised weights. Those are refused,
/// or go with their scales where they are the frozen base of something else.
void leave_out_integers(TensorTable& table) {
  constexpr Index kSmallestWeight = 64;
  const Candidates kept = table.kept();
  const Candidates integers =
      those(kept, [](const Candidate& one) { return one.scalar.is_integer(); });
  if (integers.empty()) return;
  leave_out(integers, Reason::integers);
  std::map<std::string_view, Candidates> scales;
  for (Candidate* one : kept) {
    if (!one->is_kept() ||
        !has_word(last_component(one->name), {"scale", "scales", "absmax", "scb", "zeros", "zero"}))
      continue;
    const std::string_view module = module_of(one->name);
    scales[module].push_back(one);
    // bitsandbytes keeps them under the weight's own name.
    if (module.ends_with("weight."))
      scales[module_of(module.substr(0, module.size() - 1))].push_back(one);
  }
  const Candidate* example = nullptr;
  bool is_trained = false;
  for (Candidate* one : integers) {
    const Candidates& own_scales = scales[module_of(one->name)];
    const bool is_mask =
        is_sampled(*one) &&
        std::ranges::all_of(values_of(one->sample), [](double x) { return x == 0 || x == 1; });
    const std::string ending(last_component(one->name));
    const bool is_named = ending.find("weight") != std::string::npos || ending == "kernel";
    const bool is_narrow = one->scalar.size <= 2;
    const bool is_quantised =
        one->size >= kSmallestWeight && one->scalar.size <= 4 && !is_mask &&
        (own_scales.empty() ? one->shape.size() > 1 && moves(*one) &&
                                  (is_named || (is_narrow && !is_redrawn(*one)))
                            : is_named || is_narrow || moves(*one));
    if (!is_quantised) continue;
    if (!is_trained) example = one;
    is_trained = is_trained || moves(*one) || !those(own_scales, moves).empty();
    leave_out({one}, Reason::quantised);
    leave_out(own_scales, Reason::quantised);
  }
  const Candidates rest =
      those(table.kept(), table.rows() > 1 ? is_moving_weight : is_float_weight);
  if (example != nullptr && (is_trained || rest.empty())) {
    reject(
        "{}: tensor {} is quantised to {}-bit integers, which are not read; analyse checkpoints "
        "from before the quantisation, or dequantise each",
        table.checkpoints[0].place.string(), quote(example->name), 8 * example->scalar.size);
  }
}

/// A single number with much of all the motion, or a short vector with far more than its share.
void leave_out_counters(TensorTable& table) {
  constexpr double kLeastShare = 0.2;
  /// Of its variance for each entry over that of the weights.
  constexpr double kRatioOfNumber = 400, kRatioOfVector = 1e4;
  const auto is_whole = [](const Candidate& one) {
    return std::ranges::all_of(values_of(one.sample), [](double x) { return x == std::floor(x); });
  };
  const Candidates kept = table.kept();
  const Candidates arrays = those(kept, table.rows() > 1 ? is_moving_weight : is_float_weight);
  if (arrays.empty()) return;
  const Index largest = (*std::ranges::max_element(arrays, {}, &Candidate::size))->size;
  const auto is_small = [&](const Candidate& one) {
    return one.size == 1 || (one.shape.size() < 2 && 100 * one.size <= largest);
  };
  double variance = 0, entries = 0;
  bool has_fractions = false;
  for (const Candidate* one : arrays) {
    if (is_small(*one) || is_redrawn(*one) || !std::isfinite(variance_of(*one))) continue;
    variance += variance_of(*one) * static_cast<double>(one->size);
    entries += static_cast<double>(one->size);
    has_fractions = has_fractions || !is_whole(*one);
  }
  const auto is_counter = [&](const Candidate& one) {
    if (names_parameter(one.name) || !one.is_readable) return false;
    if (one.shape.size() < 2 && names_metric(one.name) && (arrays.size() > 1 || &one != arrays[0]))
      return true;
    if (!moves(one) || entries == 0) return false;
    // Trained numbers are never all whole, but counts and a pruning mask are.
    if (has_fractions && is_whole(one)) return true;
    const double own = variance_of(one);
    return is_small(one) && own * static_cast<double>(one.size) > kLeastShare * variance &&
           own > (one.size == 1 ? kRatioOfNumber : kRatioOfVector) * variance / entries;
  };
  leave_out(those(kept, is_counter), Reason::counter);
}

/// Strong weight decay also makes weights forget their values, so a queue must be the exception.
void leave_out_queues(TensorTable& table) {
  const Candidates moving = those(table.kept(), is_moving_weight);
  const Candidates queues = those(moving, is_redrawn);
  const Candidates trained =
      those(moving, [](const Candidate& one) { return likeness_of(one) == Likeness::high; });
  const Candidates unnamed =
      those(queues, [](const Candidate& one) { return !names_parameter(one.name); });
  // Matrices that all scatter can lie beside biases that do not.
  const bool has_trained_matrix = std::ranges::any_of(trained, [&](const Candidate* one) {
    return one->shape.size() > 1 || 10 * one->size >= size_of_all(queues);
  });
  if (has_trained_matrix && unnamed.size() <= std::max<std::size_t>(4, trained.size() / 4))
    leave_out(unnamed, Reason::queue);
}

/// The values of what never changes do not matter, but infinities and NaN would spoil the sums.
void leave_out_masks(TensorTable& table) {
  Index unsearched = Index{1} << 25;
  const Candidates kept = table.kept();
  if (those(kept, moves).empty()) return;
  Candidates still =
      those(kept, [](const Candidate& one) { return is_sampled(one) && !moves(one); });
  std::ranges::stable_sort(still, {}, [](const Candidate* one) {
    return std::pair(names_parameter(one->name), one->size);
  });
  for (Candidate* one : still) {
    bool is_mask = std::ranges::any_of(values_of(one->sample), is_extreme);
    if (!is_mask && one->size <= unsearched) {
      unsearched -= one->size;
      is_mask = holds_extreme_value(one->tensor(0));
    }
    for (Index row = 1; is_mask && row < table.rows(); ++row)
      is_mask = have_equal_values(one->tensor(0), one->tensor(row));
    if (is_mask) leave_out({one}, Reason::mask);
  }
}

/// A pattern that matches no weight was meant for what was left out.
void bring_back_included(TensorTable& table) {
  std::set<std::string> served;
  for (const Candidate& one : table.candidates) {
    if (one.is_kept() || one.left_out == Reason::tied)
      served.insert(one.patterns.begin(), one.patterns.end());
  }
  for (Candidate& one : table.candidates) {
    const auto asks_for_it = [&](const std::string& pattern) { return !served.contains(pattern); };
    if (std::ranges::any_of(one.patterns, asks_for_it)) one.left_out = Reason::none;
  }
}

std::string description_of(Reason reason) {
  switch (reason) {
    case Reason::unwanted:
      return "by " + option::selection();
    case Reason::optimizer:
      return "of an optimiser's state";
    case Reason::integers:
      return "of integers or booleans";
    case Reason::statistics:
      return "of batch-norm running statistics (" + option::running_stats() + " keeps them)";
    case Reason::beside_model:
      return "beside the model";
    case Reason::quantised:
      return "of frozen quantised weights and their scales";
    case Reason::counter:
      return "of counts or losses";
    case Reason::queue:
      return "with no likeness from one checkpoint to the next, as in a queue";
    case Reason::mask:
      return "of constants with infinities or NaN, as in a mask";
    case Reason::frozen:
      return "which never changes";
    case Reason::average:
      return "an averaged copy of the weights";
    default:
      return "another set of weights of the same shapes";
  }
}

}  // namespace

void select_weights(TensorTable& table, bool has_values) {
  if (has_values) tie_views(table);
  leave_out_named_optimizers(table);
  if (has_values) take_samples(table.kept(), table.rows());
  leave_out_frozen_bundles(table);
  leave_out_followers(table);
  leave_out_named_averages(table);
  leave_out_records(table);
  // A lone checkpoint is placed among the rows of a run, whose choice may have rested on a sample.
  if (table.rows() > 1 || !has_values) choose_among_alternatives(table);
  leave_out_integers(table);
  leave_out_counters(table);
  leave_out_queues(table);
  leave_out_masks(table);
  tie_copies(table);
  bring_back_included(table);
  for (const Candidate* one : table.kept()) {
    if (!one->problem.empty()) reject("{}", one->problem);
  }
}

std::vector<std::string> selection_notes(const TensorTable& table) {
  constexpr std::size_t kMostListed = 3;
  std::map<Reason, std::set<std::string, NaturalOrder>> tensors = table.skipped, branches;
  std::set<std::string, NaturalOrder> empty, joined;
  std::vector<const Candidate*> tied;
  for (const Candidate& one : table.candidates) {
    if (one.left_out == Reason::tied) {
      tied.push_back(&one);
    } else if (!one.is_kept()) {
      (one.branch.empty() ? tensors : branches)[one.left_out].insert(
          one.branch.empty() ? one.name : one.branch);
    } else {
      if (one.size == 0) empty.insert(one.name);
      if (const std::string label = table.bundle_of(one).label(); !label.empty())
        joined.insert(label);
    }
  }
  const auto quoted = [](const std::set<std::string, NaturalOrder>& names, std::size_t most) {
    std::vector<std::string> items(names.size());
    std::ranges::transform(names, items.begin(), quote);
    return listing(items, most);
  };
  std::vector<std::string> notes(table.notes.begin(), table.notes.end());
  if (joined.size() > 1) notes.push_back("joined " + quoted(joined, 6) + " as parts of one model");
  for (const auto& [reason, names] : branches) {
    notes.push_back(fmt::format("left out {}, {}{}; {} chooses it", quoted(names, 6),
                                names.size() > 1 && reason != Reason::frozen ? "each " : "",
                                description_of(reason),
                                option::weights(printable(*names.begin()))));
  }
  for (const auto& [reason, names] : tensors) {
    const bool is_judged = reason >= Reason::beside_model;
    notes.push_back(fmt::format(
        "skipped {} {}: {}{}", counted(std::ssize(names), "tensor"), description_of(reason),
        quoted(names, is_judged ? 6 : 2),
        is_judged ? "; " + option::include(printable(*names.begin())) + " brings it back" : ""));
  }
  if (!empty.empty()) {
    notes.push_back(fmt::format(
        "skipped {} without elements, as sharded training leaves in place of weights: {}",
        counted(std::ssize(empty), "tensor"), quoted(empty, 2)));
  }
  for (std::size_t at = 0; at < std::min(tied.size(), kMostListed); ++at) {
    notes.push_back(fmt::format("{} is tied to {}, and counts once", quote(tied[at]->name),
                                quote(tied[at]->tied_to->name)));
  }
  if (tied.size() > kMostListed)
    notes.push_back(format_count(std::ssize(tied)) + " tensors in all are tied to others");
  return notes;
}

}  // namespace gramscope::detail
