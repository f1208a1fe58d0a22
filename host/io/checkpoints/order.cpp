#include "io/checkpoints/order.hpp"

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "core/text.hpp"
#include "io/checkpoints/file_names.hpp"

namespace gramscope::detail {
namespace {

namespace fs = std::filesystem;

enum class Meaning : std::uint8_t { none, epoch, checkpoint, step };

Meaning meaning_of(std::string word) {
  if (word.ends_with('s')) word.pop_back();
  for (const char* ending : {"step", "iter", "iteration", "update"}) {
    if (word.ends_with(ending)) return Meaning::step;
  }
  if (word == "it" || word == "batch" || word == "ba") return Meaning::step;
  if (word == "checkpoint" || word == "ckpt") return Meaning::checkpoint;
  return word.ends_with("epoch") || word == "ep" || word == "e" ? Meaning::epoch : Meaning::none;
}

struct Name {
  Checkpoint checkpoint;
  fs::path path;
  /// The name with # for each number, up to any step: what follows that may be a loss or a hash.
  std::string pattern;
  std::vector<Index> numbers;  ///< Without decimal fractions, which are metrics.
  std::vector<Meaning> meanings;
  bool copy = false;  ///< It calls itself the best, the last or the like.

  explicit Name(const Checkpoint& named) : checkpoint(named), path(named.place) {
    const std::string text = lowercase(checkpoint_stem(path));
    constexpr const char* kDigits = "0123456789";
    for (const char* word : {"best", "final", "last"})
      copy = copy || text.find(word) != std::string::npos;
    const auto digits_end = [&](std::size_t at) {
      return std::min(text.find_first_not_of(kDigits, at), text.size());
    };
    const auto is_letter = [&](std::size_t at) {
      return at < text.size() && std::isalpha(static_cast<unsigned char>(text[at])) != 0;
    };
    std::string word;
    for (std::size_t at = 0; at < text.size();) {
      std::size_t end = digits_end(at);
      if (end == at) {
        if (is_letter(at)) word = (at > 0 && is_letter(at - 1) ? word : "") + text[at];
        pattern += text[at++];
        continue;
      }
      pattern += '#';
      const Meaning meaning = meaning_of(std::exchange(word, ""));
      if (end < text.size() && text[end] == '.' && digits_end(end + 1) > end + 1 &&
          meaning == Meaning::none) {
        at = digits_end(end + 1);
        continue;
      }
      Index number = std::stoll(text.substr(at, std::min<std::size_t>(end - at, 15)));
      if (end < text.size() && text[end] == 'k' && !is_letter(end + 1)) {
        number *= 1000;
        ++end;
      }
      numbers.push_back(number);
      meanings.push_back(meaning);
      if (meaning == Meaning::step && text.find("epoch", end) == std::string::npos) break;
      at = end;
    }
    pattern += std::to_string(numbers.size());
  }
};

bool is_hash(const std::string& name) {
  return name.size() >= 16 && name.find_first_not_of("0123456789abcdef-") == std::string::npos &&
         name.find_first_of("abcdef") != std::string::npos;
}

/// The largest set of names of one pattern. The others are left out with a note.
std::vector<Name> main_series(const std::vector<Name>& names, std::vector<std::string>& notes) {
  std::map<std::string, std::vector<Name>> by_pattern;
  for (const Name& name : names) {
    if (!name.numbers.empty()) by_pattern[name.pattern].push_back(name);
  }
  const auto weight = [](const std::vector<Name>& series) {
    const auto copies = std::ranges::count(series, true, &Name::copy);
    return std::pair(std::ssize(series) - copies, copies);
  };
  std::vector<Name> best;
  for (const auto& [pattern, series] : by_pattern) {
    if (weight(series).first > 1 && weight(best).first > 1) {
      reject(
          "there are two series of checkpoints, one with {} and one with {}; name the files of "
          "one, with a wildcard",
          best[0].path.string(), series[0].path.string());
    }
    if (weight(series) > weight(best)) best = series;
  }
  for (const Name& name : names) {
    if (best.size() < 2 || name.pattern == best[0].pattern) continue;
    notes.push_back(fmt::format(
        "left out {}, which {}", name.path.filename().string(),
        name.numbers.empty() ? "has no step in its name" : "is not named like the others"));
  }
  return best;
}

/// Of several files with the same numbers, keeps the plain one, and in safetensors if there is
/// that.
void drop_copies(std::vector<Name>& series, std::vector<std::string>& notes) {
  std::ranges::stable_sort(series, {}, [](const Name& name) {
    return std::tuple(name.numbers, name.copy, name.path.extension() != ".safetensors");
  });
  std::vector<Name> kept;
  for (Name& name : series) {
    if (kept.empty() || kept.back().numbers != name.numbers) {
      kept.push_back(std::move(name));
    } else if (name.copy || (checkpoint_stem(name.path) == checkpoint_stem(kept.back().path) &&
                             name.path.parent_path() == kept.back().path.parent_path())) {
      notes.push_back(fmt::format("left out {}, a copy of {}", name.path.filename().string(),
                                  kept.back().path.filename().string()));
    } else {
      reject("{} and {} have the same step; name the files of one series, with a wildcard",
             kept.back().path.string(), name.path.string());
    }
  }
  series = std::move(kept);
}

/// Sorts the series, and returns which of its numbers is the step, if any.
std::optional<std::size_t> sort_series(std::vector<Name>& series) {
  const std::vector<Meaning> meanings = series[0].meanings;
  std::vector<std::size_t> varying;
  for (std::size_t field = 0; field < meanings.size(); ++field) {
    const auto differs = [&](const Name& name) {
      return name.numbers[field] != series[0].numbers[field];
    };
    if (std::ranges::any_of(series, differs)) varying.push_back(field);
  }
  if (varying.empty()) return std::nullopt;
  const auto rises = [&](std::size_t field) {
    return std::ranges::adjacent_find(series, std::greater_equal(), [&](const Name& name) {
             return name.numbers[field];
           }) == series.end();
  };
  // An epoch leads, since a step may start again with each.
  const std::size_t counter =
      std::ranges::max(varying, {}, [&](std::size_t field) { return meanings[field]; });
  const auto epoch = std::ranges::find(varying, Meaning::epoch,
                                       [&](std::size_t field) { return meanings[field]; });
  const std::size_t lead = epoch != varying.end() ? *epoch : counter;
  std::ranges::stable_sort(series, {}, [&](const Name& name) {
    return std::pair(name.numbers[lead], name.numbers[counter]);
  });
  const bool unnamed = meanings[counter] == Meaning::none ||
                       (meanings[counter] == Meaning::checkpoint && !rises(counter) &&
                        std::ranges::any_of(varying, rises));
  if (unnamed) {
    // As in model_3_1500, or checkpoint_3_1500 for an epoch and an update: the step is the one that
    // rises furthest.
    std::erase_if(varying, std::not_fn(rises));
    if (varying.empty()) return std::nullopt;
    return std::ranges::max(varying, {}, [&](std::size_t field) {
      return series.back().numbers[field] - series[0].numbers[field];
    });
  }
  if (rises(counter)) return counter;
  if (epoch == varying.end()) {
    reject(
        "steps repeat among {} and its like, which seem to be from several runs; name the files of "
        "one, with a wildcard",
        series[0].path.string());
  }
  return std::nullopt;
}

}  // namespace

fs::path ancestor(fs::path path, int level) {
  while (level-- > 0) path = path.parent_path();
  return path;
}

int step_level(const std::vector<fs::path>& files) {
  std::set<std::string> stems;
  std::set<fs::path> parents;
  for (const fs::path& file : files) {
    stems.insert(checkpoint_stem(file));
    parents.insert(file.parent_path());
  }
  if (parents.size() < 2 || stems.size() > parents.size() || 2 * stems.size() > files.size())
    return 0;
  // The level that names its numbers most clearly, and of those the one that varies most.
  int best = 1;
  std::tuple<bool, Meaning, std::size_t> best_score;
  for (int level = 1; level <= std::distance(files[0].begin(), files[0].end()); ++level) {
    std::set<std::vector<Index>> numbers;
    Meaning meaning = Meaning::none;
    for (const fs::path& file : files) {
      const Name name({ancestor(file, level)});
      if (name.numbers.empty() || is_hash(name.path.filename())) continue;
      numbers.insert(name.numbers);
      meaning = std::max(meaning, std::ranges::max(name.meanings));
    }
    if (const std::tuple score(true, meaning, numbers.size());
        numbers.size() > 1 && score > best_score) {
      best = level;
      best_score = score;
    }
  }
  return best;
}

CheckpointSeries order_checkpoints(const std::vector<Checkpoint>& candidates, bool listed) {
  CheckpointSeries result;
  std::vector<Name> names;
  for (const Checkpoint& candidate : candidates) {
    if (names.emplace_back(candidate); is_hash(checkpoint_stem(candidate.place)))
      names.back().numbers.clear();
  }
  std::vector<Name> series = main_series(names, result.notes);
  if (series.size() < 2) {
    if (!listed && candidates.size() > 1) {
      reject("the names in {} hold no steps; list the checkpoints in their order",
             candidates[0].place.parent_path().string());
    }
    return {candidates,
            false,
            {"the names hold no steps, so the order is as given, and rates are for each row"}};
  }
  drop_copies(series, result.notes);
  const std::optional<std::size_t> field = sort_series(series);
  for (const Name& name : series) {
    result.checkpoints.push_back(name.checkpoint);
    if (field) result.checkpoints.back().step = name.numbers[*field];
  }
  result.has_steps = field.has_value();
  if (!field) {
    result.notes.emplace_back("no number in the names counts the steps, so rates are for each row");
  } else if (series[0].meanings[*field] == Meaning::epoch) {
    result.notes.emplace_back("the names count epochs, so a step here is an epoch");
  }
  return result;
}

}  // namespace gramscope::detail
