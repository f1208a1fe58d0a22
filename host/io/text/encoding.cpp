#include "io/text/encoding.hpp"

#include <uniconv.h>

#include <algorithm>

#include "core/text.hpp"
#include "cpu/machine.hpp"

namespace gramscope::detail {
namespace {

/// The text and its numbers as float64 are held together, and a number can be as short as "0,".
constexpr Index kMemoryPerByte = 6;

std::string decode(std::string_view bytes) {
  // UTF-16 starts with its mark, or with a zero in every other byte. Without the mark it is valid
  // UTF-8 as well, so no decoder finds it alone.
  const auto is_utf16 = [&](std::size_t high) {
    return bytes.size() >= 4 &&
           (bytes.starts_with(high == 0 ? "\xFE\xFF" : "\xFF\xFE") ||
            (bytes[high] == 0 && bytes[high + 2] == 0 && bytes[1 - high] != 0));
  };
  return to_utf8(bytes, is_utf16(1) ? "UTF-16LE" : is_utf16(0) ? "UTF-16BE" : "autodetect_utf8");
}

bool has_control_bytes(std::string_view text) {
  return std::ranges::any_of(text,
                             [](char letter) { return static_cast<unsigned char>(letter) < '\t'; });
}

}  // namespace

std::string to_utf8(std::string_view bytes, const char* encoding) {
  if (bytes.empty()) return {};
  std::size_t size = 0;
  const std::unique_ptr<std::uint8_t, decltype(&std::free)> text(
      u8_conv_from_encoding(encoding, iconveh_question_mark, bytes.data(), bytes.size(), nullptr,
                            nullptr, &size),
      std::free);
  if (!text) throw Error(ErrorKind::failed, "cannot decode text: " + system_message(errno));
  return {reinterpret_cast<const char*>(text.get()), size};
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
  bytes.check_unchanged();
  require_text(text);
  while (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  // DOS marked the end of a file.
  if (text.ends_with('\x1A')) text.pop_back();
  return text;
}

}  // namespace gramscope::detail
