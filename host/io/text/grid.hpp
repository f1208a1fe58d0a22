// Text as lines of cells, before any of them is given a meaning.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/text/lines.hpp"

namespace gramscope::detail {

using Cells = std::vector<std::string_view>;

class TextGrid {
 public:
  /// A `delimiter` of 0 is detected; a space stands for any run of blanks. `name` is for errors.
  TextGrid(std::string text, char delimiter, std::string name = "the file");
  TextGrid(const TextGrid&) = delete;
  TextGrid& operator=(const TextGrid&) = delete;

  const std::string& name() const { return name_; }
  /// Without comments, and without lines that are blank or hold only delimiters.
  const Lines& lines() const { return lines_; }
  /// Without their marks. A row whose label starts with a mark, as #ff0000 does, is no comment.
  const std::vector<Line>& comments() const { return comments_; }
  const std::vector<Line>& marked() const { return marked_; }
  char delimiter() const { return delimiter_; }

  /// Trimmed, and without enclosing quotes.
  Cells cells(const Line& line) const;

 private:
  void split_lines();
  void find_rows_among_comments();

  std::string name_;
  std::string text_;
  char delimiter_;
  Lines lines_;
  std::vector<Line> comments_;
  std::vector<Line> marked_;  ///< The comments, with their marks.
};

/// A cell's text, with doubled quotes made single.
std::string unescaped(std::string_view cell);

}  // namespace gramscope::detail
