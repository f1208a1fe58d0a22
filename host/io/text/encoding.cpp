#include "io/text/encoding.hpp"

#include <uniconv.h>
#include <uninorm.h>
#include <unistr.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "io/text/memory.hpp"

namespace gramscope::detail {
namespace {

using Allocated = std::unique_ptr<std::uint8_t, decltype(&std::free)>;

constexpr std::string_view kByteOrderMark = "\uFEFF";

/// No text means the control codes U+0080 to U+009F. As in HTML, they stand for the characters that
/// Windows-1252 has in those places.
std::string with_windows_characters(std::string_view text) {
  constexpr std::array<std::string_view, 32> kCharacters{
      "€", "\u0081", "‚",      "ƒ", "„",      "…",      "†", "‡",      "ˆ", "‰", "Š",
      "‹", "Œ",      "\u008D", "Ž", "\u008F", "\u0090", "‘", "’",      "“", "”", "•",
      "–", "—",      "˜",      "™", "š",      "›",      "œ", "\u009D", "ž", "Ÿ"};
  std::string result;
  result.reserve(text.size() + std::ranges::count(text, '\xC2'));
  for (auto at = text.find('\xC2'); at != std::string_view::npos; at = text.find('\xC2')) {
    const std::size_t place = static_cast<unsigned char>(text[at + 1]) - 0x80U;
    result += text.substr(0, at);
    result += place < kCharacters.size() ? kCharacters[place] : text.substr(at, 2);
    text.remove_prefix(at + 2);
  }
  result += text;
  return result;
}

void require_no_control_bytes(std::string_view text, const std::string& name) {
  if (std::ranges::none_of(text, [](unsigned char letter) { return letter < '\t'; })) return;
  reject(
      "{} is neither text nor one of the binary formats that are read (.npy, .npz, IDX); if it is "
      "UTF-32, or UTF-16 without a byte-order mark, save it as UTF-8",
      name);
}

}  // namespace

std::string to_utf8(std::string_view bytes, const char* encoding, const std::string& name) {
  if (bytes.empty()) return {};
  std::size_t size = 0;
  const Allocated text(u8_conv_from_encoding(encoding, iconveh_error, bytes.data(), bytes.size(),
                                             nullptr, nullptr, &size),
                       std::free);
  if (!text && errno == EILSEQ)
    reject("{} states that it is {}, but holds bytes that are not", name, encoding);
  if (!text) throw Error(ErrorKind::failed, "cannot decode text: " + system_message(errno));
  return with_windows_characters({reinterpret_cast<const char*>(text.get()), size});
}

std::string composed(const std::string& text) {
  const auto* units = reinterpret_cast<const std::uint8_t*>(text.data());
  const bool ascii = std::ranges::all_of(text, [](unsigned char letter) { return letter < 0x80; });
  if (ascii || u8_check(units, text.size()) != nullptr) return text;
  std::size_t size = 0;
  const Allocated normal(u8_normalize(UNINORM_NFC, units, text.size(), nullptr, &size), std::free);
  if (!normal) throw std::bad_alloc();
  return {reinterpret_cast<const char*>(normal.get()), size};
}

std::string read_text(const Bytes& bytes) {
  const std::string head = bytes.head(4096);
  const bool utf16 = head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF");
  const char* stated = utf16 ? "UTF-16" : head.starts_with(kByteOrderMark) ? "UTF-8" : nullptr;
  if (!utf16) require_no_control_bytes(head, bytes.name());
  // The bytes, the library's buffer, which grows by doubling, and the result.
  require_text_memory(bytes.name(), 4 * static_cast<double>(bytes.size()));
  std::string text = to_utf8(bytes.text(0, bytes.size()),
                             stated != nullptr ? stated : kUnstatedEncoding, bytes.name());
  bytes.check_unchanged();
  require_no_control_bytes(text, bytes.name());
  while (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  // DOS marked the end of a file.
  if (text.ends_with('\x1A')) text.pop_back();
  return text;
}

}  // namespace gramscope::detail
