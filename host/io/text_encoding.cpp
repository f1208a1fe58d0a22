#include "io/text_encoding.hpp"

#include <algorithm>
#include <bit>

#include "core/machine.hpp"
#include "core/text.hpp"

namespace gramscope::detail {
namespace {

/// The text and its numbers as float64 are held together, and a number can be as short as "0,".
constexpr Index kMemoryPerByte = 6;

std::string from_utf16(std::string_view bytes, bool big) {
  const auto unit_at = [&](std::size_t at) {
    return static_cast<char32_t>(big ? big_endian(&bytes[at], 2) : little_endian(&bytes[at], 2));
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t letter = unit_at(at);
    if (letter >> 10U == 0x36 && at + 3 < bytes.size()) {
      at += 2;
      letter = 0x10000 + ((letter & 0x3FFU) << 10U) + (unit_at(at) & 0x3FFU);
    }
    append_utf8(letter, text);
  }
  return text;
}

bool is_utf8(std::string_view text) {
  int owed = 0;
  for (const char letter : text) {
    const int ones = std::countl_one(static_cast<unsigned char>(letter));
    if ((ones == 1) != (owed > 0) || ones > 4) return false;
    owed = ones > 1 ? ones - 1 : owed - ones;
  }
  return owed == 0;
}

std::string decode(std::string raw) {
  const std::string_view bytes = raw;
  if (bytes.starts_with("\xFF\xFE")) return from_utf16(bytes.substr(2), false);
  if (bytes.starts_with("\xFE\xFF")) return from_utf16(bytes.substr(2), true);
  // Without a mark, UTF-16 shows as ASCII with every other byte zero.
  for (const std::size_t high : {0, 1}) {
    if (bytes.size() >= 4 && bytes[high] == 0 && bytes[high + 2] == 0 && bytes[1 - high] != 0 &&
        bytes[3 - high] != 0) {
      return from_utf16(bytes, high == 0);
    }
  }
  if (is_utf8(bytes)) return raw;
  std::string text;
  for (const char letter : bytes) append_utf8(static_cast<unsigned char>(letter), text);
  return text;
}

bool has_control_bytes(std::string_view text) {
  return std::ranges::any_of(text,
                             [](char letter) { return static_cast<unsigned char>(letter) < '\t'; });
}

}  // namespace

void append_utf8(char32_t letter, std::string& text) {
  if (letter < 0x80) return text.push_back(static_cast<char>(letter));
  const unsigned following = letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xFF80U >> following | letter >> (6 * following)));
  for (unsigned left = following; left-- > 0;) {
    text.push_back(static_cast<char>(0x80U | (letter >> (6 * left) & 0x3FU)));
  }
}

std::string read_text(const Bytes& bytes) {
  const auto require_text = [&](std::string_view text) {
    if (!has_control_bytes(text)) return;
    reject("{} is neither text nor one of the binary formats that are read (.npy, .npz, IDX)",
           bytes.name());
  };
  require_text(decode(bytes.head(4096)));
  if (bytes.size() > (Index{1} << 20) && bytes.size() > free_host_memory() / kMemoryPerByte) {
    throw Error(ErrorKind::too_large,
                fmt::format("reading {} as text needs up to {} of memory; convert it to .npy",
                            bytes.name(), format_bytes(bytes.size() * kMemoryPerByte)));
  }
  std::string text = decode(bytes.text(0, bytes.size()));
  require_text(text);
  while (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  // DOS marked the end of a file.
  if (text.ends_with('\x1A')) text.pop_back();
  return text;
}

}  // namespace gramscope::detail
