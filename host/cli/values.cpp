#include "cli/values.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <string_view>

#include "gramscope/error.hpp"

namespace gramscope::cli {
namespace {

[[noreturn]] void refuse(const std::string& option, const std::string& text, const char* wanted) {
  throw Error(ErrorKind::invalid_input, option + " needs " + wanted + ", not \"" + text + "\"");
}

/// Drops separators that stand before exactly three digits.
std::string without_grouping(std::string text) {
  for (auto at = std::ssize(text) - 4; at > 0 && (text[at] == ',' || text[at] == '_'); at -= 4) {
    text.erase(at, 1);
  }
  return text;
}

/// Between commas, of which one may end the text.
std::vector<std::string> items_of(const std::string& text) {
  std::vector<std::string> items(1);
  for (const char letter : text)
    letter == ',' ? void(items.emplace_back()) : items.back().push_back(letter);
  if (items.size() > 1 && items.back().empty()) items.pop_back();
  return items;
}

bool has_leading_zero(const std::string& item) {
  return item.size() > 1 && item[0] == '0' &&
         std::isdigit(static_cast<unsigned char>(item[1])) != 0;
}

}  // namespace

Index parse_count(const std::string& option, const std::string& text) {
  const std::string digits = without_grouping(text);
  double value = -1;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (parsed.ptr != digits.data() + digits.size() || !(value >= 0 && value < 0x1p53) ||
      value != std::floor(value)) {
    refuse(option, text, "a whole number from 0 to 9e15");
  }
  return static_cast<Index>(value);
}

double parse_real(const std::string& option, const std::string& text) {
  double value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size())
    refuse(option, text, "a number");
  return value;
}

std::vector<Index> parse_counts(const std::string& option, const std::string& text) {
  const std::vector<std::string> items = items_of(text);
  const bool grouped = items.size() > 1 && items[0].size() <= 3 &&
                       without_grouping(text).find_first_not_of("0123456789") == std::string::npos;
  if (std::ranges::any_of(items, has_leading_zero) || (grouped && items[0].size() == 1)) {
    return {parse_count(option, text)};
  }
  if (grouped) {
    throw Error(ErrorKind::invalid_input,
                option + " " + text + " could be one number or a list; write " +
                    without_grouping(text) + " for the number, or end the list with a comma");
  }
  std::vector<Index> counts(items.size());
  std::ranges::transform(items, counts.begin(),
                         [&](const auto& item) { return parse_count(option, item); });
  return counts;
}

std::vector<double> parse_reals(const std::string& option, const std::string& text) {
  const std::vector<std::string> items = items_of(text);
  if (items.size() > 1 && std::ranges::any_of(items, has_leading_zero)) {
    refuse(option, text, "a point as the decimal mark, since commas make a list");
  }
  std::vector<double> reals(items.size());
  std::ranges::transform(items, reals.begin(),
                         [&](const auto& item) { return parse_real(option, item); });
  return reals;
}

char parse_character(const std::string& option, const std::string& text) {
  for (const auto& [name, letter] : {std::pair{"tab", '\t'},
                                     {"\\t", '\t'},
                                     {"space", ' '},
                                     {"comma", ','},
                                     {"semicolon", ';'},
                                     {"point", '.'}}) {
    if (text == name) return letter;
  }
  if (text.size() != 1) refuse(option, text, "one character, tab or space");
  return text[0];
}

std::uint64_t parse_seed(const std::string& option, const std::string& text) {
  std::uint64_t seed = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) {
    refuse(option, text, "a whole number from 0 to 2^64 - 1");
  }
  return seed;
}

Index parse_size(const std::string& option, const std::string& text) {
  double value = 0;
  std::string unit;
  const char* end = text.data() + text.size();
  for (const char* at = std::from_chars(text.data(), end, value).ptr; at != end; ++at) {
    if (*at != ' ') unit += static_cast<char>(std::toupper(static_cast<unsigned char>(*at)));
  }
  const std::size_t power = std::string_view("KMGT").find(unit.empty() ? 'B' : unit[0]);
  if (power != std::string_view::npos) {
    value *= std::pow(1024.0, static_cast<double>(power + 1));
    unit.erase(0, unit.ends_with("IB") ? 2 : 1);
  }
  if (!(unit.empty() || unit == "B") || !(value >= 1 && value < 0x1p62)) {
    refuse(option, text, "a size such as 512M or 2GiB");
  }
  return static_cast<Index>(value);
}

}  // namespace gramscope::cli
