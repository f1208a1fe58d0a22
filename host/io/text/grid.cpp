#include "io/text/grid.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/text.hpp"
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

}  // namespace

TextGrid::TextGrid(std::string text, char delimiter)
    : text_(std::move(text)), delimiter_(delimiter) {
  split_lines();
  // Excel's hint.
  if (!lines_.empty() && lines_[0].text.size() == 5 &&
      lowercase(lines_[0].text).starts_with("sep=")) {
    if (delimiter_ == 0) delimiter_ = lines_[0].text[4];
    lines_.erase(lines_.begin());
  }
  const bool all_marked = lines_.empty();
  if (all_marked) lines_ = marked_;
  if (delimiter_ == 0) delimiter_ = detect_delimiter();
  if (all_marked) lines_.clear();
  find_rows_among_comments();
}

/// Only where the first column holds labels, and the line is no row that was commented out.
void TextGrid::find_rows_among_comments() {
  if (marked_.empty()) return;
  const Cells last = cells(lines_.empty() ? marked_.back() : lines_.back());
  std::set<std::string_view> labels;
  const bool has_labels = last.size() > 1 && !is_number(last[0]);
  for (std::size_t at = 0; has_labels && at < lines_.size(); ++at)
    labels.insert(cells(lines_[at])[0]);
  const auto is_row = [&](const Line& line) {
    const Cells parts = cells(line);
    if (!has_labels || parts.size() != last.size() ||
        2 * std::ranges::count_if(parts, is_number) < std::ssize(parts) - 1)
      return false;
    const std::string_view rest =
        parts[0].substr(std::min(parts[0].find_first_not_of("#%/"), parts[0].size()));
    return !rest.starts_with(' ') && !labels.contains(rest) && (delimiter_ != ' ' || !rest.empty());
  };
  for (const Line& line : std::exchange(marked_, {})) {
    if (is_row(line)) {
      lines_.push_back(line);
    } else {
      marked_.push_back(line);
      comments_.push_back(
          {line.number,
           line.text.substr(std::min(line.text.find_first_not_of("#%/ \t"), line.text.size()))});
    }
  }
  std::ranges::sort(lines_, {}, &Line::number);
}

void TextGrid::split_lines() {
  const std::string_view text = text_;
  Index number = 1;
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
    if (comment) {
      marked_.push_back({number, line});
    } else if (trimmed(line).find_first_not_of(",;|\t \"") != kNone) {
      lines_.push_back({number, line});
    }
    number += 1 + std::ranges::count(line, '\n');
    at = end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
  }
}

// The delimiter that leaves the fewest cells that are no numbers, over a sample of the lines.
char TextGrid::detect_delimiter() const {
  const std::size_t step = std::max<std::size_t>(1, lines_.size() / 25);
  char best = '\n';  // One column.
  double best_share = -1;
  for (const char candidate : {'\t', ';', '|', ',', ' '}) {
    double splitting = 0, sampled = 0, numbers = 0, filled = 0;
    for (std::size_t back = 0; back < lines_.size(); back += step, ++sampled) {
      const Cells cells = split(lines_[lines_.size() - 1 - back].text, candidate);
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

Cells TextGrid::cells(const Line& line) const { return split(line.text, delimiter_); }

std::string unescaped(std::string_view cell) {
  std::string text(cell);
  for (auto at = text.find("\"\""); at != kNone; at = text.find("\"\"", at + 1)) text.erase(at, 1);
  return text;
}

}  // namespace gramscope::detail
