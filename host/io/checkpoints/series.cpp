#include "io/checkpoints/series.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/options.hpp"
#include "core/text.hpp"
#include "io/checkpoints/file_names.hpp"
#include "io/checkpoints/names.hpp"

namespace gramscope::detail {
namespace {

using Names = std::vector<NumberedName>;

Index originals_in(const Names& names) {
  return std::ranges::count(names, false, &NumberedName::is_copy);
}

std::string file_name_of(const NumberedName& name) { return name.checkpoint.place.filename(); }

/// Gives its files names that are the same in each checkpoint, and that `label` chooses.
void put_files_under(const std::string& label, NumberedName& name) {
  for (CheckpointFile& file : name.checkpoint.files)
    file.name = file.name.empty() ? label : label + "/" + file.name;
}

/// The place of each name by its numbers, without those that all of them share.
std::map<std::vector<double>, std::size_t> places_by_numbers(const Names& names) {
  std::vector<std::vector<double>> numbers(names.size());
  for (std::size_t field = 0; field < names[0].fields.size(); ++field) {
    const auto value_in = [&](const NumberedName& name) {
      return name.fields[field].may_count() ? name.fields[field].value : 0;
    };
    if (std::ranges::count(names, value_in(names[0]), value_in) == std::ssize(names)) continue;
    for (std::size_t at = 0; at < names.size(); ++at) numbers[at].push_back(value_in(names[at]));
  }
  std::map<std::vector<double>, std::size_t> places;
  for (std::size_t at = 0; at < names.size(); ++at) places.emplace(numbers[at], at);
  return places;
}

/// Whether each of `some` has a fellow in `all` with the same numbers.
bool covers(const Names& all, const Names& some) {
  const auto places = places_by_numbers(all);
  return std::ranges::all_of(places_by_numbers(some),
                             [&](const auto& entry) { return places.contains(entry.first); });
}

/// Names that differ only after the step are one series, unless each ending has its own.
std::vector<Names> split_by_ending(Names names) {
  std::map<std::string, Names> by_pattern;
  for (const NumberedName& name : names) by_pattern[name.pattern].push_back(name);
  if (by_pattern.size() == 1) return std::vector<Names>{names};
  for (NumberedName& name : names) name.fields.resize(name.fields_in_head);
  std::vector<Names> endings;
  endings.reserve(by_pattern.size());
  for (const auto& entry : by_pattern) endings.push_back(entry.second);
  const bool repeats = std::ssize(places_by_numbers(names)) < originals_in(names);
  const bool has_strays =
      std::ranges::any_of(endings, [](const Names& ending) { return originals_in(ending) == 1; });
  return repeats && !has_strays ? endings : std::vector<Names>{names};
}

/// A decimal without a word is taken for a score. But where it is all that varies, and runs evenly
/// through whole numbers, it counts: as in "model_0.5", "model_1" and "model_1.5".
void recognise_fractions(Names& names) {
  std::map<std::size_t, std::set<double>> varying;
  for (std::size_t field = 0; field < names[0].fields_in_head; ++field) {
    for (const NumberedName& name : names) varying[field].insert(name.fields[field].value);
    if (varying[field].size() == 1) varying.erase(field);
  }
  if (varying.size() != 1) return;
  const auto& [field, values] = *varying.begin();
  const double first = *values.begin(), gap = *std::next(values.begin()) - first;
  const auto is_on_grid = [&](double value) {
    return std::abs(std::remainder(value - first, gap)) < 1e-6;
  };
  const double places = 1 + (*values.rbegin() - first) / gap;
  if (values.size() < 3 || places > 2 * static_cast<double>(values.size()) ||
      !std::ranges::all_of(values, is_on_grid) ||
      std::ranges::none_of(values, [](double value) { return value == std::floor(value); }))
    return;
  for (NumberedName& name : names) name.fields[field].is_count = true;
}

std::vector<Names> series_among(const std::vector<Checkpoint>& candidates) {
  std::map<std::string, Names> by_head;
  for (const Checkpoint& candidate : candidates) {
    const NumberedName name(candidate);
    by_head[name.head].push_back(name);
  }
  std::vector<Names> all;
  for (auto& entry : by_head) {
    Names& names = entry.second;
    recognise_fractions(names);
    std::erase_if(names, [](const NumberedName& name) { return name.numbers().empty(); });
    if (!names.empty())
      std::ranges::move(split_by_ending(std::move(names)), std::back_inserter(all));
  }
  std::erase_if(all, [](const Names& names) { return names.size() < 2; });
  std::ranges::stable_sort(all, std::greater(), [](const Names& names) {
    return std::pair(originals_in(names), names.size());
  });
  return all;
}

/// A number in the names may tell the parts of one model apart, as in "step5_stage0" and
/// "step5_stage1". Then each part is a series.
std::vector<Names> split_into_parts(Names names, const WeightNames& weight_names) {
  for (std::size_t field = 0; field < names[0].fields.size(); ++field) {
    if (!names[0].fields[field].may_count() || names[0].fields[field].meaning != Meaning::none)
      continue;
    std::map<double, Names> by_value;
    for (const NumberedName& name : names) by_value[name.fields[field].value].push_back(name);
    const Names &first = by_value.begin()->second, &last = by_value.rbegin()->second;
    if (by_value.size() < 2 || first.size() < 2) continue;
    const auto one = weight_names(first[0].checkpoint), other = weight_names(last[0].checkpoint);
    if (!one || !other ||
        std::ranges::any_of(*one, [&](const std::string& name) { return other->contains(name); }))
      continue;
    std::vector<Names> parts;
    for (auto& [value, part] : by_value) {
      for (NumberedName& name : part) put_files_under(fmt::format("part{}", value), name);
      parts.push_back(std::move(part));
    }
    return parts;
  }
  return {std::move(names)};
}

/// Of several files with the same numbers, keeps the plain one, by preference in safetensors.
void drop_copies(Names& series, std::vector<std::string>& notes) {
  std::ranges::stable_sort(series, {}, [](const NumberedName& name) {
    return std::tuple(name.numbers(), name.is_copy,
                      name.checkpoint.place.extension() != ".safetensors");
  });
  const auto without_ending = [](const NumberedName& name) {
    return name.checkpoint.place.parent_path() / checkpoint_stem(name.checkpoint.place);
  };
  Names kept;
  for (NumberedName& name : series) {
    if (!kept.empty() && kept.back().numbers() == name.numbers() &&
        (name.is_copy || without_ending(name) == without_ending(kept.back()))) {
      notes.push_back(fmt::format("left out {}, a copy of {}", printable(file_name_of(name)),
                                  printable(file_name_of(kept.back()))));
    } else {
      kept.push_back(std::move(name));
    }
  }
  series = std::move(kept);
}

/// Settles which of several series, such as model_N.pt, ema_N.pt and optim_N.pt, hold the weights.
class Rivals {
 public:
  Rivals(std::vector<Names> all, const WeightNames& weight_names, std::vector<std::string>& notes)
      : notes_(notes) {
    for (Names& names : all) {
      auto weights = weight_names(names.front().checkpoint);
      if (!weights) weights = weight_names(names.back().checkpoint);
      rivals_.push_back({std::move(names), std::move(weights)});
    }
  }

  Names choose(const std::string& wanted) {
    const auto is_wanted = [&](const Rival& rival) {
      const std::vector<std::string> words = words_of(wanted);
      return !words.empty() && std::ranges::all_of(words, [&](const std::string& word) {
        return has_word(rival.example(), {word});
      });
    };
    if (std::ranges::count_if(rivals_, is_wanted) == 1) {
      Names chosen = std::ranges::find_if(rivals_, is_wanted)->names;
      for (NumberedName& name : chosen) put_files_under(wanted, name);
      return chosen;
    }
    leave_out("training state", [&](const Rival& rival) {
      if (!rival.weights) return names_training_state(rival.example());
      // As in adam_5.pt beside sgd_5.pt, a run may be named after its optimiser.
      const bool is_another_run = std::ranges::count(rivals_, rival.weights, &Rival::weights) > 1;
      return rival.weights->empty() || (names_optimizer(rival.example()) && !is_another_run);
    });
    const auto is_spare_average = [&](const Rival& rival) {
      return names_average(rival.example()) &&
             std::ranges::any_of(rivals_, [&](const Rival& other) {
               return !names_average(other.example()) && covers(other.names, rival.names);
             });
    };
    leave_out("averaged weights; " + option::weights("WORD") + " chooses a series by its name",
              is_spare_average);
    for (std::size_t at = 1; at < rivals_.size(); ++at) join(rivals_[at]);
    return rivals_[0].names;
  }

 private:
  struct Rival {
    Names names;
    std::optional<std::set<std::string>> weights;
    std::string example() const { return file_name_of(names[0]); }
  };

  void leave_out(const std::string& what, const std::function<bool(const Rival&)>& holds) {
    std::vector<Rival> kept, others;
    for (const Rival& rival : rivals_) (holds(rival) ? others : kept).push_back(rival);
    if (kept.empty()) return;
    for (const Rival& rival : others) {
      notes_.push_back(fmt::format("skipped {} like {}, of {}",
                                   counted(std::ssize(rival.names), "file"),
                                   printable(rival.example()), what));
    }
    rivals_ = std::move(kept);
  }

  /// Files with the same numbers and disjoint tensors are the parts of one model.
  void join(Rival& part) {
    Rival& whole = rivals_[0];
    if (whole.weights && part.weights) whole.weights->merge(*part.weights);
    if (!whole.weights || !part.weights || !part.weights->empty() ||
        !covers(whole.names, part.names) || !covers(part.names, whole.names)) {
      reject(
          "there are two series of checkpoints, one with {} and one with {}; name the files of "
          "one, with a wildcard",
          whole.names[0].path(), part.names[0].path());
    }
    const auto places = places_by_numbers(part.names);
    for (const auto& [numbers, place] : places_by_numbers(whole.names)) {
      std::vector<CheckpointFile>& files = whole.names[place].checkpoint.files;
      std::ranges::copy(part.names[places.at(numbers)].checkpoint.files, std::back_inserter(files));
      for (CheckpointFile& file : files) {
        if (file.name.empty()) file.name = file.path.filename();
      }
    }
  }

  std::vector<Rival> rivals_;
  std::vector<std::string>& notes_;
};

}  // namespace

bool has_series(const std::vector<Checkpoint>& candidates) {
  return !series_among(candidates).empty();
}

NamedSeries main_series(const std::vector<Checkpoint>& candidates, const std::string& wanted,
                        const WeightNames& weight_names) {
  std::vector<Names> all = series_among(candidates);
  NamedSeries series;
  if (all.empty()) {
    for (const Checkpoint& candidate : candidates) {
      const bool is_state = names_training_state(candidate.place.filename().string()) &&
                            weight_names(candidate).value_or(std::set<std::string>()).empty();
      (is_state ? series.others : series.names).emplace_back(candidate).fields.clear();
    }
    return series;
  }
  // A series of copies, such as best_N.pt, is a rival only where there is no other.
  if (originals_in(all[0]) < 2) all.resize(1);
  std::erase_if(all, [&, several = all.size() > 1](const Names& names) {
    return several && originals_in(names) < 2;
  });
  std::set<std::filesystem::path> in_series;
  for (const Names& names : all) {
    for (const NumberedName& name : names) in_series.insert(name.checkpoint.place);
  }
  for (const Checkpoint& candidate : candidates) {
    if (!in_series.contains(candidate.place)) series.others.emplace_back(candidate);
  }
  if (all.size() == 1) all = split_into_parts(std::move(all[0]), weight_names);
  series.names = all.size() == 1
                     ? std::move(all[0])
                     : Rivals(std::move(all), weight_names, series.notes).choose(wanted);
  drop_copies(series.names, series.notes);
  return series;
}

}  // namespace gramscope::detail
