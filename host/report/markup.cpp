#include "report/markup.hpp"

#include <fmt/core.h>
#include <unistr.h>

#include <algorithm>

#include "gramscope/error.hpp"

namespace gramscope::detail {
namespace {

bool continues(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// The bytes of the character that `text` starts with, or 0 if XML could not hold it.
std::size_t character_size(std::string_view text) {
  ucs4_t code = 0;
  const int size =
      u8_mbtoucr(&code, reinterpret_cast<const std::uint8_t*>(text.data()), text.size());
  return size < 0 || code == 0xFFFE || code == 0xFFFF ? 0 : size;
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t size = character_size(text);
    if (size == 0) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else if (std::string_view("&<>\"'").find(text[0]) != std::string_view::npos) {
      result += fmt::format("&#{};", int{text[0]});
    } else {
      result += escape_controls(text.substr(0, size));
    }
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return result;
}

std::string shortened(std::string_view name, std::size_t most_bytes) {
  if (name.size() <= most_bytes) return std::string(name);
  std::size_t head = most_bytes / 2;
  std::size_t tail = name.size() - most_bytes / 2;
  while (head > 0 && continues(name[head])) --head;
  while (tail < name.size() && continues(name[tail])) ++tail;
  return fmt::format("{}…{}", name.substr(0, head), name.substr(tail));
}

}  // namespace gramscope::detail
