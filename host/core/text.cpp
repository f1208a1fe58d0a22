#include "core/text.hpp"

#include <array>
#include <system_error>

namespace gramscope::detail {

std::string format_bytes(double bytes) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 || bytes >= 100 ? 0 : 1, kUnits[unit]);
}

std::string format_count(Index count) {
  std::string text = std::to_string(count);
  for (Index at = std::ssize(text) - 3; at > (count < 0 ? 1 : 0); at -= 3) text.insert(at, ",");
  return text;
}

std::string counted(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string printable(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  if (text.size() <= kLongest) return escape_controls(text);
  std::size_t end = kLongest;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // Not within a character.
  return escape_controls(text.substr(0, end)) + "...";
}

std::string own_name(const std::filesystem::path& path) {
  if (path.empty()) return "";
  std::error_code ignored;
  const std::filesystem::path whole = std::filesystem::absolute(path, ignored).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename();
}

std::string listing(const std::vector<std::string>& items, std::size_t most) {
  std::string text;
  for (std::size_t at = 0; at < std::min(items.size(), most); ++at) {
    if (at > 0) text += at + 1 == items.size() ? " and " : ", ";
    text += items[at];
  }
  return items.size() > most ? fmt::format("{} and {} more", text, items.size() - most) : text;
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

bool NaturalOrder::operator()(std::string_view left, std::string_view right) const {
  // Each run of digits becomes its length and then its digits, without leading zeros.
  const auto key = [](std::string_view text) {
    std::string result;
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t end = std::min(text.find_first_not_of("0123456789", at), text.size());
      if (end == at) {
        result += text[at++];
        continue;
      }
      at = std::min(text.find_first_not_of('0', at), end);
      result += fmt::format("{:04}{}", end - at, text.substr(at, end - at));
      at = end;
    }
    return std::pair(result, text);
  };
  return key(left) < key(right);
}

std::string system_message(int error_number) {
  return std::generic_category().message(error_number);
}

}  // namespace gramscope::detail
