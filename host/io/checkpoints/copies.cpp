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

bool is_named_average(const TensorTable& table, const Candidate& candidate) {
  return names_average(candidate.name) || table.bundle_of(candidate).rank.is_average;
}

std::string without_digits(std::string name) {
  std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
  return name;
}

/// Sums over the sample of a tensor a and its twin w, with the gap g = w − a before each step.
struct TwinSums {
  double own_motion = 0;   ///< Σ Δa²
  double twin_motion = 0;  ///< Σ Δw²
  double gap = 0;          ///< Σ g²
  double closing = 0;      ///< Σ (Δa − Δw) · g
  /// The cosine of Δa with the way to where w was, g, or has gone, g + Δw: whichever is larger.
  double pull = 0;

  TwinSums(const Matrix& own, const Matrix& twin, Index first_row, Index end_row) {
    double along_gap = 0, along_way = 0, way_squared = 0;
    for (Index row = first_row; row < end_row; row += 2) {
      for (Index col = 0; col < own.cols(); ++col) {
        const double step = own(row + 1, col) - own(row, col);
        const double twin_step = twin(row + 1, col) - twin(row, col);
        const double before = twin(row, col) - own(row, col), way = before + twin_step;
        own_motion += step * step;
        twin_motion += twin_step * twin_step;
        gap += before * before;
        closing += (step - twin_step) * before;
        along_gap += step * before;
        along_way += step * way;
        way_squared += way * way;
      }
    }
    pull = std::fmax(along_gap / std::sqrt(gap), along_way / std::sqrt(way_squared)) /
           std::sqrt(own_motion);
  }
};

/// An exponential average of a walk or a drift has a pull of about 0.9 or more, whatever its decay.
/// That of weights that scatter has less, but then the gap keeps closing, whereas two models that
/// are trained from one start move apart.
bool follows(const TensorTable& table, const Candidate& own, const Candidate& twin) {
  const Matrix& sample = own.sample;
  const double least_pull = std::max(0.4, 5 / std::sqrt(static_cast<double>(sample.cols())));
  // One step in the middle rules out most pairs quickly.
  const Index middle = sample.rows() / 4 * 2;
  if (TwinSums(sample, twin.sample, middle, middle + 1).pull < least_pull / 2) return false;
  const TwinSums sums(sample, twin.sample, 0, sample.rows());
  if (!(sums.pull > least_pull) || sums.gap == 0) return false;
  if (sums.own_motion < 0.8 * sums.twin_motion)
    return sums.pull > 0.85 || sums.closing > sums.gap / 5;
  // A short average moves as much as the weights, but unlike a second model it keeps catching up.
  const bool keeps_up =
      sums.pull > 0.65 && sums.gap < 2 * sums.twin_motion && sums.closing > sums.gap / 2;
  if (!keeps_up || sums.twin_motion < 0.8 * sums.own_motion) return false;
  const bool is_named = is_named_average(table, own);
  return is_named != is_named_average(table, twin) ? is_named : sums.own_motion < sums.twin_motion;
}

/// Layers and experts have the same shapes too, and experts may share their start.
bool are_peers(const TensorTable& table, const Candidate& one, const Candidate& other) {
  if (one.bundle == other.bundle) return without_digits(one.name) == without_digits(other.name);
  const Bundle &own = table.bundle_of(one), &others = table.bundle_of(other);
  return own.file != others.file && names_part(own.path) && names_part(others.path);
}

/// The tensors that can show who follows whom, in sets of possible twins. Biases and gains cannot,
/// since they all start alike.
std::vector<Candidates> possible_twins(const Candidates& kept) {
  constexpr Index kSmallest = 32;
  constexpr std::size_t kLargestSet = 512;
  Candidates moving = kept;
  std::erase_if(moving,
                [](const Candidate* one) { return one->scalar.is_integer() || !moves(*one); });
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
  for (const Candidates& bundle : kept_by_bundle(table)) {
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

Index size_of_all(const Candidates& candidates) {
  Index size = 0;
  for (const Candidate* candidate : candidates) size += candidate->size;
  return size;
}

void leave_out(const Candidates& candidates, Reason reason, const std::string& branch) {
  for (Candidate* candidate : candidates) {
    candidate->left_out = reason;
    candidate->branch = branch;
  }
}

std::vector<Candidates> kept_by_bundle(TensorTable& table) {
  std::vector<Candidates> bundles;
  for (Candidate* candidate : table.kept()) {
    if (bundles.empty() || bundles.back()[0]->bundle != candidate->bundle) bundles.emplace_back();
    bundles.back().push_back(candidate);
  }
  return bundles;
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
  std::map<Branch, Candidates> averages;
  Candidates trained;
  std::set<Shape> shapes;
  for (Candidate* one : table.kept()) {
    const std::vector<Branch> branches = branches_of(*one);
    const auto named = std::ranges::find_if(branches, [&](const Branch& branch) {
      const Bundle& bundle = table.bundle_of(*one);
      return branch.prefix.empty() ? bundle.rank.is_average || names_average(bundle.key)
                                   : names_average(last_component(branch.prefix));
    });
    (named == branches.end() ? trained : averages[*named]).push_back(one);
    if (named == branches.end() && !one->scalar.is_integer()) shapes.insert(one->shape);
  }
  const Index trained_size = size_of_all(trained);
  if (averages.empty() || shapes.empty()) return;
  const bool trained_is_frozen = are_frozen(trained);
  for (const auto& [branch, tensors] : averages) {
    Candidates copies = tensors;
    std::erase_if(copies, [&](const Candidate* one) { return !shapes.contains(one->shape); });
    const Index size = size_of_all(tensors);
    // A layer may have such a name too, but it lies deep and is a small part of the model.
    const bool is_copy = 10 * size_of_all(copies) >= 9 * size &&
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
        reject("{} holds several sets of weights, such as {} and {}; choose one with {}",
               table.checkpoints[0].place.string(), best.path, other.path, option::weights("NAME"));
      }
      leave_out(group[at], Reason::alternative, same_file ? other.key : other.path);
    }
  }
}

}  // namespace gramscope::detail
