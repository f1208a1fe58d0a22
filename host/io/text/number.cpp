#include "io/text/number.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (text.empty() || parsed.ptr != text.data() + text.size()) return std::nullopt;
  if (parsed.ec == std::errc()) return value;
  return lowercase(text).find("e-") != std::string::npos ? 0 : INFINITY;
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Removes the marks from a whole part such as "12,345,678". False if they are misplaced.
bool remove_grouping(std::string& text, std::size_t start, char other_mark) {
  const auto digits_from = [&](std::size_t at) {
    return std::find_if_not(text.begin() + static_cast<Index>(at), text.end(), is_digit) -
           text.begin() - static_cast<Index>(at);
  };
  const Index leading = digits_from(start);
  for (std::size_t at = start + leading;
       at < text.size() && (text[at] == other_mark || text[at] == ' ' || text[at] == '\'');
       at += 3) {
    if (leading < 1 || leading > 3 || text[start] == '0' || digits_from(at + 1) != 3) return false;
    text.erase(at, 1);
  }
  return text.find(other_mark) == std::string::npos;
}

}  // namespace

std::optional<double> parse_number(std::string_view cell, char decimal) {
  if (decimal == '.' || cell.find('.') == std::string_view::npos) {
    if (const std::optional<double> value = parse_plain(cell)) return value;
  }
  constexpr std::size_t kLongest = 400;
  if (cell.empty() || cell.size() > kLongest) return std::nullopt;
  std::string text(cell);
  for (const auto& [from, to] : {std::pair<std::string_view, const char*>{"\u2212", "-"},
                                 {"\u00A0", " "},
                                 {"\u202F", " "},
                                 {"\u2019", "'"}}) {
    for (auto at = text.find(from); at != std::string::npos; at = text.find(from)) {
      text.replace(at, from.size(), to);
    }
  }
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  if (!remove_grouping(text, text.starts_with('-') ? 1 : 0, decimal == '.' ? ',' : '.'))
    return std::nullopt;
  std::ranges::replace(text, decimal, '.');
  // Only with its sign, or a name such as "3d1" would be a number.
  const std::size_t exponent = text.find_first_of("dD");
  if (exponent != std::string::npos && text.find_first_of("+-", exponent) == exponent + 1)
    text[exponent] = 'e';
  return parse_plain(text);
}

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 10> kWords{"",     "na",   "n/a", "#n/a", "nan",
                                                    "null", "none", "?",   "-",    "."};
  return cell.size() <= 4 && std::ranges::count(kWords, lowercase(cell)) > 0;
}

}  // namespace gramscope::detail
