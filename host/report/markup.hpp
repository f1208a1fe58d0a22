#pragma once

#include <string>
#include <string_view>

namespace gramscope::detail {

/// Any bytes as text in HTML or SVG, also inside an attribute: valid UTF-8 without markup.
std::string escaped(std::string_view text);

/// A name from a file, cut in the middle if it is very long. It is not yet escaped.
std::string shortened(std::string_view name, std::size_t most_bytes = 160);

}  // namespace gramscope::detail
