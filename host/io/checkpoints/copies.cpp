#include "io/checkpoints/copies.hpp"

#include <algorithm>
#include <cmath>

#include "core/options.hpp"

namespace gramscope::detail {
namespace {

/// A bundle, or the tensors in it whose names start with the same components.
struct Branch {
  std::size_t bundle;
  std::string_view prefix;  ///< Of `Candidate::own_name`.
  auto operator<=>(const Branch&) const = default;
};

/// From the whole bundle down to the tensor alone.
std::vector<Branch> branches_of(const Candidate& candidate) {
  const std::string_view name = candidate.own_name;
  std::vector<Branch> branches{{candidate.bundle, {}}};
  for (const std::string_view component : components_of(name)) {
    const std::size_t end = component.data() - name.data() + component.size();
    branches.push_back({candidate.bundle, name.substr(0, end)});
  }
  return branches;
}

std::string label_of(const TensorTable& table, const Branch& branch) {
  return branch.prefix.empty() ? table.bundles[branch.bundle].label() : std::string(branch.prefix);
}

/// The kept tensors by the outermost branch with such a name, and those in no such branch.
std::pair<std::map<Branch, Candidates>, Candidates> split_by_name(
    TensorTable& table, bool (*is_so_named)(std::string_view)) {
  std::map<Branch, Candidates> named;
  Candidates others;
  for (Candidate* one : table.kept()) {
    const Bundle& bundle = table.bundle_of(*one);
    const std::vector<Branch> branches = branches_of(*one);
    const auto outermost = std::ranges::find_if(branches, [&](const Branch& branch) {
      return branch.prefix.empty() ? is_so_named(bundle.file) || is_so_named(bundle.key)
                                   : is_so_named(last_component(branch.prefix));
    });
    (outermost == branches.end() ? others : named[*outermost]).push_back(one);
  }
  return {std::move(named), std::move(others)};
}

bool is_named_average(const TensorTable& table, const Candidate& candidate) {
  return names_average(candidate.name) || table.bundle_of(candidate).rank.is_average;
}

std::string without_digits(std::string name) {
  std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
  return name;
}

struct Cosine {
  double product = 0, left = 0, right = 0;

  void add(double x, double y) {
    product += x * y;
    left += x * x;
    right += y * y;
  }
  double value() const { return product / std::sqrt(left * right); }
};

/// Whether a tensor ends up like its twin, or is still on its way there. Without this test, a layer
/// that decays towards zero would seem to follow any smaller one.
bool takes_after(const Matrix& own, const Matrix& twin) {
  constexpr double kLeastCosine = 0.5;
  const Index last = own.rows() - 1;
  Cosine place, step;
  for (Index col = 0; col < own.cols(); ++col) {
    place.add(own(last, col), twin(last, col));
    step.add(own(last, col) - own(last - 1, col), twin(last, col));
  }
  return place.value() > kLeastCosine || step.value() > kLeastCosine;
}

/// Sums over the sample of a tensor a and its twin w. The gap w − a is g before a step, and g′
/// after it.
struct TwinSums {
  double own_motion = 0;   ///< Σ Δa²
  double twin_motion = 0;  ///< Σ Δw²
  double gap = 0;          ///< Σ g²
  double closing = 0;      ///< Σ (Δa − Δw) · g
  /// The cosine of Δa with the way to where w was, g, or has gone, g + Δw: whichever is larger.
  double pull = 0;
  /// The cosine of Δa + Δw with g + g′, which is positive where w lies ahead on their common way.
  double lead = 0;

  TwinSums(const Matrix& own, const Matrix& twin) {
    Cosine to_start, to_end, ahead;
    for (Index row = 0; row < own.rows(); row += 2) {
      for (Index col = 0; col < own.cols(); ++col) {
        const double step = own(row + 1, col) - own(row, col);
        const double twin_step = twin(row + 1, col) - twin(row, col);
        const double before = twin(row, col) - own(row, col), after = before + twin_step - step;
        twin_motion += twin_step * twin_step;
        closing += (step - twin_step) * before;
        to_start.add(step, before);
        to_end.add(step, before + twin_step);
        ahead.add(step + twin_step, before + after);
      }
    }
    own_motion = to_start.left;
    gap = to_start.right;
    pull = std::fmax(to_start.value(), to_end.value());
    lead = ahead.value();
  }
};

/// An exponential average of a walk or a drift has a pull of about 0.9 or more, whatever its decay.
/// That of weights that scatter has less, but then the gap keeps closing, whereas two models that
/// are trained from one start move apart.
bool follows(const TensorTable& table, const Candidate& own, const Candidate& twin) {
  constexpr double kLessMotion = 0.8, kClearLead = 0.1;
  constexpr double kStrongPull = 0.85, kFairPull = 0.65, kWeakPull = 0.4;
  if (!takes_after(own.sample, twin.sample)) return false;
  const double pull_by_chance = 5 / std::sqrt(static_cast<double>(own.sample.cols()));
  const TwinSums sums(own.sample, twin.sample);
  if (!(sums.pull > std::max(kWeakPull, pull_by_chance)) || sums.gap == 0) return false;
  if (sums.own_motion < kLessMotion * sums.twin_motion)
    return sums.pull > kStrongPull || sums.closing > sums.gap / 5;
  // A short average or a delayed copy moves as much as the weights, but it keeps catching up.
  const bool keeps_up =
      sums.pull > kFairPull && sums.gap < 3 * sums.twin_motion && sums.closing > sums.gap / 3;
  if (!keeps_up || sums.twin_motion < kLessMotion * sums.own_motion) return false;
  if (std::abs(sums.lead) > kClearLead) return sums.lead > 0;
  const bool is_named = is_named_average(table, own);
  return is_named != is_named_average(table, twin) ? is_named : sums.own_motion < sums.twin_motion;
}

/// Layers, experts and numbered files have the same shapes too, and may share their start.
bool are_peers(const TensorTable& table, const Candidate& one, const Candidate& other) {
  if (one.bundle == other.bundle) return without_digits(one.name) == without_digits(other.name);
  const Bundle &own = table.bundle_of(one), &others = table.bundle_of(other);
  return own.file != others.file && (without_digits(own.file) == without_digits(others.file) ||
                                     (names_part(own.path) && names_part(others.path)));
}

/// The tensors that can show who follows whom, in sets of possible twins. Biases and gains cannot,
/// since they all start alike.
std::vector<Candidates> possible_twins(const Candidates& kept) {
  constexpr Index kSmallest = 32;
  constexpr std::size_t kLargestSet = 512;
  const Candidates moving = those(kept, is_moving_array);
  const Index total = size_of_all(moving);
  std::map<Shape, Candidates> by_shape;
  for (Candidate* one : moving) {
    if (one->size >= kSmallest && (one->shape.size() > 1 || one->size > total / 10))
      by_shape[one->shape].push_back(one);
  }
  // All pairs are tried, so a large set is split by the numbers in the names.
  std::vector<Candidates> sets;
  for (const auto& entry : by_shape) {
    std::map<std::string, Candidates> by_numbers;
    for (Candidate* one : entry.second) {
      std::string digits = entry.second.size() > kLargestSet ? one->own_name : "";
      std::erase_if(digits, [](char letter) { return letter < '0' || letter > '9'; });
      by_numbers[digits].push_back(one);
    }
    for (const auto& set : by_numbers) {
      if (set.second.size() <= kLargestSet) sets.push_back(set.second);
    }
  }
  return sets;
}

/// Adam's moments, kept without their optimiser: the first is drawn anew, and the second is
/// positive.
bool look_like_moments(const Candidates& bundle) {
  constexpr Index kSmallest = 256;
  const Candidate& largest = **std::ranges::max_element(bundle, {}, &Candidate::size);
  return is_sampled(largest) && largest.size >= kSmallest &&
         (is_redrawn(largest) || std::ranges::all_of(bundle, [](const Candidate* one) {
            return std::ranges::all_of(values_of(one->sample), [](double x) { return x >= 0; });
          }));
}

/// Groups the bundles that share most of their names and shapes, each group's best first.
std::vector<std::vector<Candidates>> alternatives_in(TensorTable& table) {
  std::vector<std::vector<Candidates>> groups;
  std::map<std::pair<std::string_view, Shape>, std::size_t> first_group_with;
  for (const Candidates& bundle : table.kept_by_bundle()) {
    // Each rank may save its generator's state, and that is no set of weights.
    if (std::ranges::none_of(bundle, &Candidate::is_float_array)) continue;
    std::map<std::size_t, Index> shared;
    for (const Candidate* one : bundle)
      shared[first_group_with.try_emplace({one->own_name, one->shape}, groups.size())
                 .first->second] += one->size;
    const auto same = std::ranges::find_if(shared, [&](const auto& entry) {
      return entry.first < groups.size() &&
             2 * entry.second > std::max(size_of_all(bundle), size_of_all(groups[entry.first][0]));
    });
    if (same == shared.end()) {
      groups.push_back({bundle});
      continue;
    }
    for (const Candidate* one : bundle) {
      std::size_t& group = first_group_with[{one->own_name, one->shape}];
      if (group == groups.size()) group = same->first;
    }
    groups[same->first].push_back(bundle);
  }
  return groups;
}

}  // namespace

void leave_out_named_optimizers(TensorTable& table) {
  const auto [named, others] = split_by_name(table, names_optimizer);
  const Candidates model = those(others, &Candidate::is_float_array);
  if (model.empty()) return;
  const ParameterNames is_parameter(model);
  std::set<Index> sizes;
  for (const Candidate* one : model) sizes.insert(one->size);
  for (const auto& [branch, tensors] : named) {
    // A model may be called "opt", or be named after its optimiser. Moments mirror another's
    // tensors.
    const auto is_own_weight = [&, depth = branch.prefix.size()](const Candidate& one) {
      return one.shape.size() > 1 && is_parameter(one) && !sizes.contains(one.size) &&
             !names_optimizer(std::string_view(one.own_name).substr(depth));
    };
    if (2 * size_of_all(those(tensors, is_own_weight)) <= size_of_all(tensors))
      leave_out(tensors, Reason::optimizer);
  }
}

void leave_out_followers(TensorTable& table) {
  const Candidates kept = table.kept();
  const std::vector<Candidates> sets = possible_twins(kept);
  std::set<const Candidate*> followers, leaders;
  for (const Candidates& set : sets) {
    for (const Candidate* own : set) {
      for (const Candidate* twin : set) {
        if (own == twin || !follows(table, *own, *twin) || are_peers(table, *own, *twin)) continue;
        followers.insert(own);
        leaders.insert(twin);
      }
    }
  }
  if (followers.empty()) return;
  struct Tally {
    Index size = 0;
    Index following = 0;
    bool leads = false;
  };
  std::map<Branch, Tally> tallies;
  for (const Candidates& set : sets) {
    for (const Candidate* one : set) {
      for (const Branch& branch : branches_of(*one)) {
        Tally& tally = tallies[branch];
        tally.size += one->size;
        tally.following += followers.contains(one) ? one->size : 0;
        tally.leads = tally.leads || (leaders.contains(one) && !followers.contains(one));
      }
    }
  }
  // The largest branch that mostly follows goes whole, with its biases and its frozen parts.
  for (Candidate* one : kept) {
    for (const Branch& branch : branches_of(*one)) {
      const Tally tally = tallies[branch];
      if (tally.leads || 5 * tally.following <= 4 * tally.size) continue;
      leave_out({one}, Reason::average, label_of(table, branch));
      break;
    }
  }
}

void leave_out_named_averages(TensorTable& table) {
  const auto [averages, trained] = split_by_name(table, names_average);
  std::set<Shape> shapes;
  for (const Candidate* one : trained) {
    if (!one->scalar.is_integer()) shapes.insert(one->shape);
  }
  if (averages.empty() || shapes.empty()) return;
  const Index trained_size = size_of_all(trained);
  const bool trained_is_frozen = are_frozen(trained);
  for (const auto& [branch, tensors] : averages) {
    const Index size = size_of_all(tensors);
    const Index copied = size_of_all(
        those(tensors, [&](const Candidate& one) { return shapes.contains(one.shape); }));
    // A layer may have such a name too, but it lies deep and is a small part of the model.
    const bool is_copy = 10 * copied >= 9 * size &&
                         (components_of(branch.prefix).size() == 1 || 5 * size >= trained_size);
    const bool is_buffer = tensors[0]->own_name == branch.prefix;
    const bool is_frozen = are_frozen(tensors);
    if (trained_is_frozen ? is_frozen && is_copy : is_copy || is_buffer || is_frozen)
      leave_out(tensors, Reason::average, label_of(table, branch));
  }
}

void choose_among_alternatives(TensorTable& table) {
  for (std::vector<Candidates>& group : alternatives_in(table)) {
    if (group.size() > 1 && !std::ranges::all_of(group, look_like_moments)) {
      std::erase_if(group, [](const Candidates& bundle) {
        if (look_like_moments(bundle)) leave_out(bundle, Reason::optimizer);
        return !bundle[0]->is_kept();
      });
    }
    const Bundle& best = table.bundle_of(*group[0][0]);
    for (std::size_t at = 1; at < group.size(); ++at) {
      const Bundle& other = table.bundle_of(*group[at][0]);
      const bool same_file = best.file == other.file;
      // The keys of one file are a network's layers or a GAN's halves, unless one is the model.
      if (same_file ? !best.is_model || other.is_model
                    : names_part(best.path) && names_part(other.path))
        continue;
      if (!same_file && best.rank == other.rank) {
        // No choice helps where each rank has saved its own shards.
        for (const Candidate* one : group[0]) {
          if (!one->is_readable) reject("{}", one->problem);
        }
        reject("{} holds several sets of weights, such as {} and {}; choose one with {}",
               table.checkpoints[0].place.string(), best.path, other.path, option::weights("NAME"));
      }
      leave_out(group[at], Reason::alternative, same_file ? other.key : other.path);
    }
  }
}

}  // namespace gramscope::detail
