// Which lines of a text table are data, and which of its columns.
#pragma once

#include <optional>

#include "gramscope/files.hpp"
#include "io/text/grid.hpp"

namespace gramscope::detail {

struct TextLayout {
  std::vector<Line> rows;
  Index width = 0;                 ///< Cells in a row, without empty ones at its end.
  Index usual_width = 0;           ///< Less, where most rows leave the last columns empty.
  std::vector<std::string> names;  ///< One for each cell, or none.
  std::vector<Index> numeric;      ///< The columns that form the matrix.
  std::optional<Index> label;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;

  /// Such as `column 3 ("width")`.
  std::string describe(Index col) const;
};

/// Throws `invalid_input`, with the option that settles it, where a line could be data or a header.
TextLayout find_layout(const TextGrid& grid, const std::string& name, const ReadOptions& options);

}  // namespace gramscope::detail
