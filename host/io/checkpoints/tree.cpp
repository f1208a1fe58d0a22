#include "io/checkpoints/tree.hpp"

#include <algorithm>

#include "core/options.hpp"
#include "core/text.hpp"

namespace gramscope::detail {

std::string Leaf::path(std::size_t depth) const {
  std::string joined;
  for (std::size_t at = depth; at < keys.size(); ++at) joined += keys[at] + '.';
  return joined + name;
}

Leaf& Leaf::mark_unreadable(std::string_view type) {
  const std::string plain = lowercase(type.substr(type.rfind('.') + 1));
  const auto narrow_types = {"f4", "f6", "f8", "float4", "float6", "float8", "qint", "quint"};
  const bool is_quantised = std::ranges::any_of(
      narrow_types, [&](const char* start) { return plain.starts_with(start); });
  unreadable = (is_quantised ? "quantised to " : "of type ") + printable(type);
  // Leaving out trained weights would leave their scales to be analysed.
  if (is_quantised) {
    conversion = fmt::format("{}, or if it is frozen, leave it and its scales out with {}",
                             kHowToDequantise, option::exclude("NAME"));
  }
  return *this;
}

}  // namespace gramscope::detail
