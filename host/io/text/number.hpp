// Numbers as people and spreadsheets spell them.
#pragma once

#include <optional>
#include <string_view>

namespace gramscope::detail {

/// Reads the cell with this decimal mark. The other mark, a space or an apostrophe may group
/// thousands. A Unicode minus, a plus sign and Fortran's D exponent are read too, as are the words
/// for NaN and infinity.
std::optional<double> parse_number(std::string_view cell, char decimal);

/// Whether either decimal mark makes a number of it.
inline bool is_number(std::string_view cell) {
  return parse_number(cell, '.') || parse_number(cell, ',');
}

/// Empty, or a usual word for a missing value.
bool is_missing(std::string_view cell);

}  // namespace gramscope::detail
