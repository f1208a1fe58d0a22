// Text as lines of cells, before any of them is given a meaning.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

using Cells = std::vector<std::string_view>;

struct Line {
  Index number = 0;  ///< From 1, as an editor shows it.
  std::string_view text;
};

class TextGrid {
 public:
  /// A `delimiter` of 0 is detected; a space stands for any run of blanks.
  TextGrid(std::string text, char delimiter);
  TextGrid(const TextGrid&) = delete;
  TextGrid& operator=(const TextGrid&) = delete;

  /// Without comments, and without lines that are blank or hold only delimiters.
  const std::vector<Line>& lines() const { return lines_; }
  /// Without their marks. A row whose label starts with a mark, as #ff0000 does, is no comment.
  const std::vector<Line>& comments() const { return comments_; }
  const std::vector<Line>& marked() const { return marked_; }
  char delimiter() const { return delimiter_; }

  /// Trimmed, and without enclosing quotes.
  Cells cells(const Line& line) const;

 private:
  void split_lines();
  char detect_delimiter() const;
  void find_rows_among_comments();

  std::string text_;
  char delimiter_;
  std::vector<Line> lines_;
  std::vector<Line> comments_;
  std::vector<Line> marked_;  ///< The comments, with their marks.
};

/// A cell's text, with doubled quotes made single.
std::string unescaped(std::string_view cell);

}  // namespace gramscope::detail
