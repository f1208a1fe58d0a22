#include "io/text/headings.hpp"

#include <algorithm>
#include <string>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

/// In lower case, with one blank between words: "PassengerId" and "passenger_id" are the same.
std::string plain_words(std::string_view name) {
  const auto is_lower = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const auto is_upper = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  const auto separates = [](char letter) {
    return std::string_view(" _-./").find(letter) != std::string_view::npos;
  };
  std::string words;
  char previous = ' ';
  for (const char letter : name.substr(0, name.find_first_of("(["))) {
    const bool starts_word = separates(previous) || (is_lower(previous) && is_upper(letter));
    previous = letter;
    if (separates(letter)) continue;
    if (starts_word && !words.empty()) words += ' ';
    words += letter;
  }
  return lowercase(words);
}

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

}  // namespace

Heading heading_of(std::string_view name) {
  // pandas calls a column so when it reads one without a name.
  if (name.empty() || name.starts_with("Unnamed: ")) return Heading::unnamed;
  const std::string whole = plain_words(name);
  // A word that also ends the names of measurements, as in "reaction time", counts only alone.
  const std::string last = whole.substr(whole.rfind(' ') + 1);
  if (is_among(last, {"step", "steps", "timestep", "iter", "iteration"})) return Heading::step;
  if (is_among(last, {"epoch", "epochs"})) return Heading::epoch;
  if (is_among(whole, {"t", "time", "timestamp", "date", "datetime", "wall time", "runtime"}))
    return Heading::time;
  if (is_among(last, {"label", "labels"}) ||
      is_among(whole, {"class", "classes", "target", "category", "species"}))
    return Heading::label;
  if (is_among(last, {"id", "idx"}) || is_among(whole, {"index", "row", "row number", "#"}))
    return Heading::identifier;
  return Heading::other;
}

}  // namespace gramscope::detail
