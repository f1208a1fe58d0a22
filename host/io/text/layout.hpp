// Which lines of a text table are data, and what its columns are called.
#pragma once

#include <cstdint>

#include "gramscope/files.hpp"
#include "io/text/grid.hpp"

namespace gramscope::detail {

/// What a column holds, in a sample of the rows.
enum class CellKind : std::uint8_t { empty, words, whole, fractional };

struct TextLayout {
  Lines rows;
  Index width = 0;                      ///< Cells in a row, without empty ones at its end.
  Index usual_width = 0;                ///< Less, where most rows leave the last columns empty.
  std::vector<std::string> names = {};  ///< One for each cell, or none.
  std::vector<CellKind> kinds = {};     ///< One for each cell.
  // These two leave out the file's name.
  std::vector<std::string> notes = {};
  std::vector<std::string> warnings = {};
};

/// Such as `column 3 ("width")`.
std::string describe_column(const std::vector<std::string>& names, Index col);

/// Throws `invalid_input`, with the option that settles it, where a line could be data or a header.
TextLayout find_layout(const TextGrid& grid, const ReadOptions& options);

}  // namespace gramscope::detail
