// Bytes as UTF-8 text. What cannot be decoded is refused and never replaced, since two labels could
// then become one.
#pragma once

#include <string>

#include "io/bytes.hpp"

namespace gramscope::detail {

/// For bytes that state no encoding: libunistring takes them as UTF-8, or else as Latin-1.
inline constexpr const char* kUnstatedEncoding = "autodetect_utf8";

/// From an encoding that libunistring knows. Throws `invalid_input`, about the file `name`.
std::string to_utf8(std::string_view bytes, const char* encoding, const std::string& name);

/// In Unicode's normal form C, so that the two ways to write an accent compare equal. Bytes that
/// are not UTF-8 stay as they are.
std::string composed(const std::string& text);

/// The whole file, without its byte-order mark. Throws `invalid_input` for a binary file, and
/// `too_large`.
std::string read_text(const Bytes& bytes);

}  // namespace gramscope::detail
