#include "io/checkpoints/buffers.hpp"

#include <algorithm>
#include <cmath>

namespace gramscope::detail {
namespace {

/// As a share of that of the weights.
constexpr double kMuchOfTheMotion = 0.2;

/// The kept arrays that move, or all of them where there is no second checkpoint to show it.
Candidates likely_weights(TensorTable& table) {
  return table.rows() > 1 ? those(table.kept(), is_moving_array)
                          : those(table.kept(), &Candidate::is_float_array);
}

std::string_view module_of(std::string_view name) {
  return name.substr(0, name.size() - last_component(name).size());
}

std::map<std::string_view, Candidates> scales_by_module(const Candidates& floats) {
  std::map<std::string_view, Candidates> scales;
  for (Candidate* one : floats) {
    if (!has_word(last_component(one->name), {"scale", "scales", "absmax", "scb", "zeros", "zero"}))
      continue;
    const std::string_view module = module_of(one->name);
    scales[module].push_back(one);
    // bitsandbytes keeps them under the weight's own name.
    if (module.ends_with("weight."))
      scales[module_of(module.substr(0, module.size() - 1))].push_back(one);
  }
  return scales;
}

bool holds_quantised_weights(const Candidate& integers, bool has_scales) {
  constexpr Index kSmallestWeight = 64;
  const bool is_mask =
      is_sampled(integers) &&
      std::ranges::all_of(values_of(integers.sample), [](double x) { return x == 0 || x == 1; });
  if (is_mask || integers.size < kSmallestWeight || integers.scalar.size > 4) return false;
  const bool is_named =
      integers.is_parameter || last_component(integers.name).find("weight") != std::string::npos;
  const bool is_narrow = integers.scalar.size <= 2;
  if (has_scales) return is_named || is_narrow || moves(integers);
  return integers.shape.size() > 1 && moves(integers) &&
         (is_named || (is_narrow && !is_redrawn(integers)));
}

bool has_whole_values(const Candidate& one) {
  return std::ranges::all_of(values_of(one.sample), [](double x) { return x == std::floor(x); });
}

/// The variance along the run, summed over all entries.
double motion_of(const Candidate& one) { return variance_of(one) * static_cast<double>(one.size); }

}  // namespace

void leave_out_integers(TensorTable& table) {
  const Candidates integers =
      those(table.kept(), [](const Candidate& one) { return one.scalar.is_integer(); });
  if (integers.empty()) return;
  leave_out(integers, Reason::integers);
  std::map<std::string_view, Candidates> scales = scales_by_module(table.kept());
  const Candidate* example = nullptr;
  bool changes = false;
  for (Candidate* one : integers) {
    const Candidates& own_scales = scales[module_of(one->name)];
    if (!holds_quantised_weights(*one, !own_scales.empty())) continue;
    if (!changes) example = one;
    changes = changes || moves(*one) || !those(own_scales, moves).empty();
    leave_out({one}, Reason::quantised);
    leave_out(own_scales, Reason::quantised);
  }
  if (example != nullptr && (changes || likely_weights(table).empty())) {
    reject("{}: tensor {} is quantised to {}-bit integers, which are not read; {}",
           table.checkpoints[0].place.string(), quote(example->name), 8 * example->scalar.size,
           kHowToDequantise);
  }
}

void leave_out_counters(TensorTable& table) {
  // Of its variance for each entry over that of the weights.
  constexpr double kRatioOfNumber = 400, kRatioOfVector = 1e4, kLeastRatio = 50;
  const Candidates arrays = likely_weights(table);
  if (arrays.empty()) return;
  const Index largest = (*std::ranges::max_element(arrays, {}, &Candidate::size))->size;
  const auto is_small = [&](const Candidate& one) {
    return one.size == 1 || (one.shape.size() < 2 && 100 * one.size <= largest);
  };
  const Candidates weights = those(arrays, [&](const Candidate& one) {
    return moves(one) && !is_small(one) && !is_redrawn(one) && std::isfinite(variance_of(one));
  });
  double motion = 0;
  for (const Candidate* one : weights) motion += motion_of(*one);
  const auto entries = static_cast<double>(size_of_all(weights));
  const bool has_fractions = those(weights, has_whole_values).size() < weights.size();

  const auto is_counter = [&](const Candidate& one) {
    if (one.is_parameter || !one.is_readable) return false;
    const bool is_only_array = arrays.size() == 1 && &one == arrays[0];
    if (one.shape.size() < 2 && names_metric(one.name) && !is_only_array) return true;
    if (!moves(one) || weights.empty()) return false;
    // Trained numbers are never all whole, but counts and a pruning mask are.
    if (has_fractions && has_whole_values(one)) return true;
    if (!is_small(one)) return false;
    const double ratio = variance_of(one) / (motion / entries);
    if (motion_of(one) > kMuchOfTheMotion * motion &&
        ratio > (one.size == 1 ? kRatioOfNumber : kRatioOfVector))
      return true;
    // Among d weights that diffuse, one number that drifts turns the verdict from a ratio of about
    // √d on. It is then still a small share, so leaving it out by mistake does less harm.
    return one.size == 1 && ratio > std::max(kLeastRatio, std::sqrt(entries)) &&
           !names_learned_number(one.name);
  };
  leave_out(those(table.kept(), is_counter), Reason::counter);
}

void leave_out_queues(TensorTable& table) {
  constexpr std::size_t kFewQueues = 4;
  const auto forgets = [](const Candidate& one) { return !one.is_parameter && is_redrawn(one); };
  const Candidates moving = those(table.kept(), is_moving_array);
  const Candidates suspects = those(moving, forgets);
  // Strong weight decay also makes matrices forget their values, though biases may keep theirs. So
  // a queue must be the exception among the large tensors.
  const Index suspected = size_of_all(suspects);
  const Candidates weights = those(moving, [&](const Candidate& one) {
    return !forgets(one) && (one.shape.size() > 1 || 10 * one.size >= suspected);
  });
  const Index entries = size_of_all(weights);
  if (3 * size_of_all(those(weights, is_trained)) <= 2 * entries ||
      suspects.size() > std::max(kFewQueues, moving.size() / 5))
    return;
  // A table of positions may scatter around zero and so forget, but it keeps the weights' pace:
  // in small transformers, its squared step for each entry was at most 1.6 times theirs.
  constexpr double kFaster = 4;
  const double step_of_weights = squared_step_of(weights);
  for (Candidate* one : suspects) {
    const double share = squared_step_of({one}) / step_of_weights;
    const double share_by_size = static_cast<double>(one->size) / static_cast<double>(entries);
    if (share > std::min(kMuchOfTheMotion, kFaster * share_by_size))
      leave_out({one}, Reason::queue);
  }
}

void leave_out_masks(TensorTable& table) {
  // The sample can miss a few infinities, so this many entries of one checkpoint are searched.
  Index unsearched = Index{1} << 25;
  const Candidates kept = table.kept();
  if (those(kept, moves).empty()) return;
  Candidates still =
      those(kept, [](const Candidate& one) { return is_sampled(one) && !moves(one); });
  std::ranges::stable_sort(
      still, {}, [](const Candidate* one) { return std::pair(one->is_parameter, one->size); });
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

}  // namespace gramscope::detail
