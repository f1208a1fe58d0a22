#pragma once

#include <string>

#include "io/bytes.hpp"

namespace gramscope::detail {

void append_utf8(char32_t letter, std::string& text);

/// The file as UTF-8, from UTF-8, UTF-16 or Latin-1, without a byte-order mark. Throws
/// `invalid_input` for a binary file, and `too_large`.
std::string read_text(const Bytes& bytes);

}  // namespace gramscope::detail
