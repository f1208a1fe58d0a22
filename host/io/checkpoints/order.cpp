#include "io/checkpoints/order.hpp"

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>
#include <optional>

#include "core/text.hpp"
#include "io/checkpoints/checkpoint.hpp"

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
  fs::path path;
  /// The name with # for each number, up to any step: what follows that may be a loss or a hash.
  std::string pattern;
  std::vector<Index> numbers;  ///< Without decimal fractions, which are metrics.
  std::vector<Meaning> meanings;
  bool copy = false;  ///< It calls itself the best, the last or the like.

  Name(fs::path file, const std::string& text) : path(std::move(file)) {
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

/// The name that tells checkpoints apart: for run/step_10/model.pt it is the folder's.
std::vector<Name> names_of(const std::vector<fs::path>& candidates) {
  const bool all_alike =
      candidates.size() > 1 && std::ranges::all_of(candidates, [&](const fs::path& path) {
        return checkpoint_stem(path) == checkpoint_stem(candidates[0]);
      });
  std::vector<Name> names;
  names.reserve(candidates.size());
  for (const fs::path& path : candidates) {
    names.emplace_back(path, lowercase(all_alike ? path.parent_path().filename().string()
                                                 : checkpoint_stem(path)));
  }
  return names;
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
  if (meanings[counter] == Meaning::none) {
    // Unnamed numbers, as in model_3_1500: the step is the one that rises furthest.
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

CheckpointSeries order_checkpoints(const std::vector<fs::path>& candidates, bool listed) {
  CheckpointSeries result;
  std::vector<Name> series = main_series(names_of(candidates), result.notes);
  if (series.size() < 2) {
    if (!listed && candidates.size() > 1) {
      reject("the names in {} hold no steps; list the checkpoints in their order",
             candidates[0].parent_path().string());
    }
    return {candidates,
            {},
            {"the names hold no steps, so the order is as given, and rates are for each row"}};
  }
  drop_copies(series, result.notes);
  const std::optional<std::size_t> field = sort_series(series);
  for (const Name& name : series) {
    result.paths.push_back(name.path);
    if (field) result.steps.push_back(name.numbers[*field]);
  }
  if (!field) {
    result.notes.emplace_back("no number in the names counts the steps, so rates are for each row");
  } else if (series[0].meanings[*field] == Meaning::epoch) {
    result.notes.emplace_back("the names count epochs, so a step here is an epoch");
  }
  return result;
}

}  // namespace gramscope::detail
