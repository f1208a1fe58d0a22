#include "io/checkpoints/numbered_name.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/text.hpp"
#include "io/checkpoints/file_names.hpp"
#include "io/checkpoints/names.hpp"

namespace gramscope::detail {
namespace {

Meaning meaning_of(std::string word) {
  if (word.ends_with('s') && word != "loss") word.pop_back();
  for (const char* ending : {"step", "iter", "iteration", "update"}) {
    if (word.ends_with(ending)) return Meaning::step;
  }
  if (has_word(word, {"it", "batch", "ba"})) return Meaning::step;
  if (word.ends_with("epoch") || has_word(word, {"ep", "e"})) return Meaning::epoch;
  if (has_word(word, {"checkpoint", "ckpt"})) return Meaning::checkpoint;
  if (has_word(word, {"token", "tok"})) return Meaning::token;
  if (word == "sample") return Meaning::sample;
  if (has_word(word, {"seed", "fold"})) return Meaning::seed;
  const bool is_score = word.ends_with("loss") || word.ends_with("acc") ||
                        has_word(word, {"accuracy", "score", "reward", "rew", "ppl", "bleu"});
  return is_score ? Meaning::score : Meaning::none;
}

/// From 1, or else 0.
int month_of(std::string_view word) {
  constexpr std::array<std::string_view, 12> kMonths{
      "january", "february", "march",     "april",   "may",      "june",
      "july",    "august",   "september", "october", "november", "december"};
  const auto* found = std::ranges::find_if(
      kMonths, [&](std::string_view month) { return word == month || word == month.substr(0, 3); });
  return found == kMonths.end() ? 0 : static_cast<int>(found - kMonths.begin()) + 1;
}

/// Takes a name in lower case apart, from left to right.
class NameScanner {
 public:
  explicit NameScanner(std::string text) : text_(std::move(text)) {}

  bool at_end() {
    while (at_ < text_.size() && !is_digit(at_) && !is_letter(at_)) ++at_;
    return at_ == text_.size();
  }
  bool at_number() const { return is_digit(at_); }
  bool follows_digit() const { return at_ > 0 && is_digit(at_ - 1); }
  /// As in "acc93" and "acc=93", and unlike the step of "reward_100".
  bool is_attached() const { return at_ > 0 && (is_letter(at_ - 1) || text_[at_ - 1] == '='); }

  std::string take_word() {
    const std::size_t begin = at_;
    while (is_letter(at_)) ++at_;
    return text_.substr(begin, at_ - begin);
  }

  NameField take_number() {
    const std::size_t begin = at_;
    // In "20.01.2025" the dots only separate.
    const bool in_dotted_list = begin > 1 && text_[begin - 1] == '.' && is_digit(begin - 2);
    NameField field;
    at_ = digits_end(at_);
    const std::size_t fraction_end = digits_end(at_ + 1);
    if (!in_dotted_list && is_point(at_) && !is_point(fraction_end)) {
      ++at_;
      field.fraction = take_digits();
    }
    const bool has_exponent = text_.compare(at_, 2, "e-") == 0 && is_digit(at_ + 2);
    if (has_exponent) at_ = digits_end(at_ + 2);
    std::from_chars(&text_[begin], text_.c_str() + at_, field.value);
    field.is_count = field.fraction.empty() && !has_exponent;
    const std::size_t power = is_letter(at_) ? std::string_view("kmb").find(text_[at_]) : SIZE_MAX;
    if (power != SIZE_MAX && !is_letter(at_ + 1)) {
      field = {std::round(field.value * std::pow(1000.0, static_cast<double>(power + 1)))};
      ++at_;
    }
    return field;
  }

 private:
  bool is_digit(std::size_t at) const {
    return at < text_.size() && text_[at] >= '0' && text_[at] <= '9';
  }
  /// Any letter beyond ASCII too.
  bool is_letter(std::size_t at) const {
    return at < text_.size() && ((text_[at] >= 'a' && text_[at] <= 'z') || (text_[at] & 0x80) != 0);
  }
  bool is_point(std::size_t at) const { return is_digit(at + 1) && text_[at] == '.'; }
  std::size_t digits_end(std::size_t at) const {
    while (is_digit(at)) ++at;
    return at;
  }
  std::string take_digits() {
    const std::size_t begin = std::exchange(at_, digits_end(at_));
    return text_.substr(begin, at_ - begin);
  }

  std::string text_;
  std::size_t at_ = 0;
};

}  // namespace

NumberedName::NumberedName(Checkpoint named) : checkpoint(std::move(named)) {
  const std::string stem = checkpoint_stem(checkpoint.place), text = lowercase(stem);
  for (const char* word : {"best", "final", "last"})
    is_copy = is_copy || text.find(word) != std::string::npos;
  if (is_hash(text)) return;
  std::vector<std::size_t> ends;  // Of the pattern, after each field.
  const auto add = [&](NameField field) {
    fields.push_back(std::move(field));
    ends.push_back((pattern += "# ").size());
  };
  Meaning announced = Meaning::none;
  for (NameScanner scanner(text); !scanner.at_end();) {
    if (scanner.at_number()) {
      if (announced == Meaning::score && !scanner.is_attached()) announced = Meaning::none;
      add(scanner.take_number());
      fields.back().meaning = std::exchange(announced, Meaning::none);
      continue;
    }
    const bool in_hash = scanner.follows_digit();
    const std::string word = scanner.take_word();
    announced = in_hash && word == "e" ? Meaning::none : meaning_of(word);
    if (const int month = month_of(word); month > 0) {
      add({static_cast<double>(month)});
    } else if (word == "nan" || word == "inf") {
      add({.is_count = false});
    } else {
      // As in "100_steps".
      if (pattern.ends_with("# ") && fields.back().meaning == Meaning::none &&
          announced >= Meaning::epoch &&
          (word.ends_with('s') || scanner.at_end() || !scanner.at_number()))
        fields.back().meaning = announced;
      pattern += word + ' ';
    }
  }
  fields_in_head = fields.size();
  head = pattern;
  for (std::size_t at = 0; at < fields.size(); ++at) {
    if (fields[at].meaning < Meaning::epoch) continue;
    fields_in_head = at + 1;
    head = pattern.substr(0, ends[at]) + (names_average(stem) ? "average" : "");
    if (fields[at].meaning == Meaning::step && pattern.find("epoch", ends[at]) == std::string::npos)
      break;
  }
}

std::vector<double> NumberedName::numbers() const {
  std::vector<double> values;
  for (const NameField& field : fields) {
    if (field.may_count()) values.push_back(field.value);
  }
  return values;
}

Meaning NumberedName::clearest_meaning() const {
  Meaning clearest = Meaning::none;
  for (const NameField& field : fields) {
    if (field.meaning >= Meaning::epoch) clearest = std::max(clearest, field.meaning);
  }
  return clearest;
}

}  // namespace gramscope::detail
