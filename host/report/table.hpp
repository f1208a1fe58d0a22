#pragma once

#include <string>
#include <vector>

namespace gramscope::detail {

struct Table {
  std::vector<std::string> columns;
  std::vector<std::vector<std::string>> rows = {};
  /// This many leading columns hold words, and the rest numbers.
  std::size_t text_columns = 1;
  /// And so do this many at the end.
  std::size_t closing_text_columns = 0;

  bool holds_text(std::size_t col) const {
    return col < text_columns || col + closing_text_columns >= columns.size();
  }
};

/// For a terminal, with words to the left and numbers to the right. A row may leave out cells at
/// its end, and a table without titles gets no line for them.
std::string text_of(Table table);

}  // namespace gramscope::detail
