#pragma once

#include <string>

#include "io/bytes.hpp"

namespace gramscope::detail {

/// From an encoding that iconv knows. What cannot be decoded becomes a question mark.
std::string to_utf8(std::string_view bytes, const char* encoding);

/// The file as UTF-8, from UTF-8, UTF-16 or Latin-1, without a byte-order mark. Throws
/// `invalid_input` for a binary file, and `too_large`.
std::string read_text(const Bytes& bytes);

}  // namespace gramscope::detail
