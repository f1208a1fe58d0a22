#include "io/text/grid.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/text.hpp"
#include "io/text/memory.hpp"
#include "io/text/number.hpp"

namespace gramscope::detail {
namespace {

constexpr auto kNone = std::string_view::npos;

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = kNone; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : {" ", "\t", "\u00A0", "\uFEFF", "\u200B"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

/// Where the quote that opens at `start` closes. An inch mark in a title opens nothing.
std::size_t closing_quote(std::string_view text, std::size_t start) {
  constexpr std::string_view kBorders = ",;|\t \r\n";
  constexpr std::size_t kLongestCell = 10'000;
  if (start > 0 && kBorders.find(text[start - 1]) == kNone) return kNone;
  text = text.substr(0, start + kLongestCell);
  std::size_t at = text.find('"', start + 1);
  while (at != kNone && at + 1 < text.size() && text[at + 1] == '"') at = text.find('"', at + 2);
  return at != kNone && (at + 1 == text.size() || kBorders.find(text[at + 1]) != kNone) ? at
                                                                                        : kNone;
}

/// The first of two stops from `at` on that is outside quotes, or the end.
std::size_t find_stop(std::string_view text, std::size_t at, char stop, char other_stop) {
  for (; at < text.size() && text[at] != stop && text[at] != other_stop; ++at) {
    if (text[at] != '"') continue;
    if (const std::size_t end = closing_quote(text, at); end != kNone) at = end;
  }
  return at;
}

Cells split(std::string_view line, char delimiter) {
  Cells cells;
  for (std::size_t at = 0, end = 0; at <= line.size(); at = end + 1) {
    end = find_stop(line, at, delimiter, delimiter == ' ' ? '\t' : delimiter);
    if (delimiter == ' ' && end == at) continue;
    std::string_view cell = line.substr(at, end - at);
    const auto plain = [](char letter) { return letter >= '+' && letter <= '9'; };
    if (!cell.empty() && !(plain(cell.front()) && plain(cell.back()))) {
      cell = trimmed(cell);
      const bool quoted =
          cell.size() >= 2 && cell.front() == cell.back() && (cell[0] == '"' || cell[0] == '\'');
      if (quoted) cell = trimmed(cell.substr(1, cell.size() - 2));
    }
    cells.push_back(cell);
  }
  return cells;
}

/// The delimiter that leaves the fewest cells that are no numbers, over a sample of the lines.
template <class List>
char detect_delimiter(const List& lines) {
  const std::size_t step = std::max<std::size_t>(1, lines.size() / 25);
  char best = '\n';  // One column.
  double best_share = -1;
  for (const char candidate : {'\t', ';', '|', ',', ' '}) {
    double splitting = 0, sampled = 0, numbers = 0, filled = 0;
    for (std::size_t back = 0; back < lines.size(); back += step, ++sampled) {
      const Cells cells = split(lines[lines.size() - 1 - back].text, candidate);
      splitting += cells.size() > 1 ? 1 : 0;
      for (const std::string_view cell : cells) {
        filled += cell.empty() ? 0 : 1;
        numbers += is_number(cell) ? 1 : 0;
      }
    }
    // A tab or a semicolon is hardly ever part of a cell, so others must do clearly better.
    const double share =
        numbers / std::max(filled, 1.0) + (candidate == '\t' || candidate == ';' ? 0.45 : 0);
    if (2 * splitting >= sampled && splitting > 0 && share > best_share) {
      best = candidate;
      best_share = share;
    }
  }
  return best;
}

/// A line's text after its comment marks.
std::string_view unmarked(std::string_view text, std::string_view marks) {
  return text.substr(std::min(text.find_first_not_of(marks), text.size()));
}

}  // namespace

TextGrid::TextGrid(std::string text, char delimiter, std::string name)
    : name_(std::move(name)), text_(std::move(text)), delimiter_(delimiter), lines_(name_) {
  split_lines();
  if (delimiter_ == 0)
    delimiter_ = lines_.empty() ? detect_delimiter(marked_) : detect_delimiter(lines_);
  find_rows_among_comments();
  for (const Line& line : marked_)
    append_checked(name_, comments_, {line.number, unmarked(line.text, "#%/ \t")});
}

/// Only where the first column holds labels, and the line is no row that was commented out.
void TextGrid::find_rows_among_comments() {
  if (marked_.empty()) return;
  const Cells last = cells(lines_.empty() ? marked_.back() : lines_.back());
  if (last.size() < 2 || is_number(last[0])) return;
  require_text_memory(name_, static_cast<double>((lines_.size() + marked_.size()) * sizeof(Line)));
  std::vector<std::string_view> labels;
  labels.reserve(lines_.size());
  for (const Line& line : lines_) labels.push_back(cells(line)[0]);
  std::ranges::sort(labels);
  const auto is_row = [&](const Line& line) {
    const Cells parts = cells(line);
    if (parts.size() != last.size() ||
        2 * std::ranges::count_if(parts, is_number) < std::ssize(parts) - 1)
      return false;
    const std::string_view rest = unmarked(parts[0], "#%/");
    return !rest.starts_with(' ') && !std::ranges::binary_search(labels, rest) &&
           (delimiter_ != ' ' || !rest.empty());
  };
  const auto rows = std::ranges::stable_partition(marked_, std::not_fn(is_row));
  Lines all(name_);
  std::ranges::merge(lines_, rows, std::back_inserter(all), {}, &Line::number, &Line::number);
  lines_ = std::move(all);
  marked_.erase(rows.begin(), rows.end());
}

void TextGrid::split_lines() {
  const std::string_view text = text_;
  // The cells of the few lines that are held at once, and what is kept about each column.
  constexpr double kBytesPerColumn = 320;
  Index number = 1;
  std::size_t longest = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t first = std::min(text.find_first_not_of(" \t", at), text.size());
    const std::string_view rest = text.substr(first);
    // Excel's error values, such as #N/A and #DIV/0!, are cells.
    const std::string_view word = rest.substr(0, rest.substr(0, 9).find_first_of(",;\t \r\n"));
    const bool error_value = word == "#N/A" || (word.size() < 9 && word.size() > 3 &&
                                                (word.back() == '!' || word.back() == '?'));
    const bool comment =
        (rest.starts_with('#') && !error_value) || rest.starts_with('%') || rest.starts_with("//");
    const std::size_t end = comment ? std::min(text.find_first_of("\r\n", at), text.size())
                                    : find_stop(text, at, '\n', '\r');
    const std::string_view line = text.substr(at, end - at);
    if (line.size() > 2 * longest) {
      longest = line.size();
      const auto borders = std::ranges::count_if(
          line, [](char letter) { return std::string_view(",;|\t ").find(letter) != kNone; });
      require_text_memory(name_, kBytesPerColumn * static_cast<double>(borders));
    }
    if (comment) {
      append_checked(name_, marked_, {number, line});
    } else if (lines_.empty() && line.size() == 5 && lowercase(line).starts_with("sep=")) {
      // Excel's hint.
      if (delimiter_ == 0) delimiter_ = line[4];
    } else if (trimmed(line).find_first_not_of(",;|\t \"") != kNone) {
      lines_.push_back({number, line});
    }
    number += 1 + std::ranges::count(line, '\n');
    at = end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
  }
}

Cells TextGrid::cells(const Line& line) const { return split(line.text, delimiter_); }

std::string unescaped(std::string_view cell) {
  std::string text(cell);
  for (auto at = text.find("\"\""); at != kNone; at = text.find("\"\"", at + 1)) text.erase(at, 1);
  return text;
}

}  // namespace gramscope::detail
