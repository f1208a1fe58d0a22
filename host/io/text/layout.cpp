#include "io/text/layout.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <ranges>

#include "core/options.hpp"
#include "core/text.hpp"
#include "io/text/number.hpp"

namespace gramscope::detail {
namespace {

Index filled_width(const Cells& cells) {
  Index width = std::ssize(cells);
  while (width > 0 && cells[width - 1].empty()) --width;
  return width;
}

Index count_numbers(const Cells& cells) { return std::ranges::count_if(cells, is_number); }

Index count_words(const Cells& cells) {
  return std::ranges::count_if(cells,
                               [](auto cell) { return !is_number(cell) && !is_missing(cell); });
}

/// By either decimal mark, or NaN.
double value_of(std::string_view cell) {
  const std::optional<double> by_point = parse_number(cell, '.');
  return by_point ? *by_point : parse_number(cell, ',').value_or(NAN);
}

/// Whether the numbers among the cells are 0, 1, 2, …, as pandas names columns.
bool counts_from_zero(const Cells& cells) {
  Index next = 0;
  for (const std::string_view cell : cells) {
    if (is_number(cell) && cell != std::to_string(next++)) return false;
  }
  return next > 0;
}

class LayoutFinder {
 public:
  LayoutFinder(const TextGrid& grid, const ReadOptions& options)
      : grid_(grid),
        lines_(grid.lines()),
        name_(grid.name()),
        options_(options),
        layout_{Lines(name_)} {}

  TextLayout find() {
    survey();
    std::size_t first = 0;
    while (first < lines_.size() && is_prose(grid_.cells(lines_[first]))) ++first;
    if (first == lines_.size()) reject("{} holds no rows of numbers", name_);
    if (starts_with_header(first)) ++first;
    name_columns(first);
    collect_rows(first);
    add_sparse_columns();
    warn_of_doubts(first);
    return std::move(layout_);
  }

 private:
  /// Learns what a row looks like from the later lines, which no title reaches.
  void survey() {
    std::vector<Cells> sample;
    // Cells take several times the memory of their text, so fewer long lines are taken.
    constexpr std::size_t kSampleBytes = std::size_t{4} << 20;
    if (lines_.empty()) reject("{} holds no rows of numbers", name_);
    const std::size_t wanted =
        std::clamp<std::size_t>(kSampleBytes / lines_.back().text.size(), 5, 200);
    // An odd step meets rows even where every other line is a header.
    const std::size_t step = (lines_.size() / wanted) | 1U;
    for (std::size_t back = 0; back < lines_.size(); back += step) {
      Cells cells = grid_.cells(lines_[lines_.size() - 1 - back]);
      if (count_numbers(cells) > 0) sample.push_back(std::move(cells));
    }
    if (sample.empty()) reject("{} holds no rows of numbers", name_);
    std::map<Index, Index> widths;
    for (const Cells& cells : sample) ++widths[filled_width(cells)];
    for (const auto& [width, count] : widths) {
      if (layout_.width == 0 || count >= widths.at(layout_.width)) layout_.width = width;
    }
    std::erase_if(sample, [&](const Cells& cells) { return filled_width(cells) != layout_.width; });
    // The earliest may be a header of numbers.
    if (sample.size() > 1) sample.pop_back();
    sample_ = std::move(sample);
    for (Index col = 0; col < layout_.width; ++col) {
      layout_.kinds.push_back(kind_of(col));
      for (const Cells& row : sample_) {
        fractions_ = fractions_ || (is_number(row[col]) &&
                                    row[col].find_first_of(".,eE") != std::string_view::npos);
      }
    }
  }

  CellKind kind_of(Index col) const {
    Index filled = 0, numbers = 0;
    bool whole = true;
    for (const Cells& row : sample_) {
      const double value = value_of(row[col]);
      filled += row[col].empty() ? 0 : 1;
      numbers += is_number(row[col]) ? 1 : 0;
      whole = whole && (std::isnan(value) || value == std::round(value));
    }
    if (filled == 0) return CellKind::empty;
    if (2 * numbers < std::ssize(sample_)) return CellKind::words;
    return whole ? CellKind::whole : CellKind::fractional;
  }

  bool is_numeric(Index col) const { return layout_.kinds[col] >= CellKind::whole; }

  /// Words where a row has numbers.
  Index misplaced_words(const Cells& cells) const {
    Index count = 0;
    for (Index col = 0; col < std::min(layout_.width, std::ssize(cells)); ++col) {
      count += is_numeric(col) && count_words({cells[col]}) > 0 ? 1 : 0;
    }
    return count;
  }

  /// A title or a header of words. A row with a slip in it is neither, and must not be skipped.
  bool is_prose(const Cells& cells) const {
    const Index numbers = count_numbers(cells);
    if (numbers == 0) return count_words(cells) > 0;
    const Index words = misplaced_words(cells);
    return words > numbers || (words == numbers && filled_width(cells) != layout_.width);
  }

  bool names_a_column(const Cells& cells, const std::string& wanted) const {
    return !wanted.empty() && !is_number(wanted) && std::ranges::count(cells, wanted) > 0;
  }

  /// Whether the first line that is not prose names the columns, with numbers.
  bool starts_with_header(std::size_t first) const {
    const bool follows_header = first > 0 && fits_as_header(grid_.cells(lines_[first - 1]));
    if (options_.header) return *options_.header && !follows_header;
    if (follows_header) return false;
    const Cells cells = grid_.cells(lines_[first]);
    if (names_a_column(cells, options_.label_column)) return true;
    if (counts_from_zero(cells)) {
      const bool indexed = cells[0].empty() && layout_.kinds[0] != CellKind::empty;
      const bool long_enough = count_numbers(cells) > 1;
      if (indexed || (long_enough && (fractions_ || misplaced_words(cells) > 0))) return true;
      if (!long_enough) return false;
      reject(
          "{}: line {} counts 0, 1, 2, …, so it may name the columns or be data; say which with "
          "{} or {}",
          name_, lines_[first].number, option::header(), option::no_header());
    }
    if (stands_apart(cells)) {
      reject(
          "{}: line {} rises steadily, unlike the rows below, so it may name the columns or be "
          "data; say which with {} or {}",
          name_, lines_[first].number, option::header(), option::no_header());
    }
    return false;
  }

  /// Whether the numbers could be wavelengths or years above the data: in order, and either far
  /// from every column's values, or evenly spaced whole numbers of another kind than those.
  bool stands_apart(const Cells& cells) const {
    std::vector<double> gaps;
    double previous = NAN;
    bool outside = true, whole = true, years = true;
    for (Index col = 0; col < std::min(layout_.width, std::ssize(cells)); ++col) {
      if (!is_number(cells[col])) continue;
      const double value = value_of(cells[col]);
      double low = HUGE_VAL, high = -HUGE_VAL;
      for (const Cells& row : sample_) {
        if (row[col].data() == cells[col].data()) continue;
        low = std::fmin(low, value_of(row[col]));
        high = std::fmax(high, value_of(row[col]));
      }
      outside = outside && (value > high + 3 * (high - low) || value < low - 3 * (high - low));
      whole = whole && cells[col].find_first_of(".,eE") == std::string_view::npos;
      years = years && value >= 1800 && value <= 2200;
      if (!std::isnan(previous)) gaps.push_back(value - previous);
      previous = value;
    }
    if (gaps.empty() || sample_.size() < 3) return false;
    const auto [least, most] = std::ranges::minmax(gaps);
    const bool even = least == most && whole &&
                      ((fractions_ && gaps.size() > 1) || (years && std::abs(most) <= 10));
    return least * most > 0 && (outside || even);
  }

  /// R leaves out the name of its column of row names.
  bool lacks_index_name(const Cells& header) const {
    return std::ssize(header) == layout_.width - 1 && layout_.width > 1 &&
           (!is_numeric(0) || grid_.cells(lines_.back())[0].find('.') == std::string_view::npos) &&
           first_column_is_distinct();
  }

  bool first_column_is_distinct() const {
    // One name, or words with only blanks between them, could as well be a title.
    const bool beside_fractions = layout_.width > 2 && grid_.delimiter() != ' ' &&
                                  layout_.kinds[0] == CellKind::whole &&
                                  std::ranges::count(layout_.kinds, CellKind::whole) == 1;
    std::vector<std::string_view> entries;
    for (std::size_t at = lines_.size() - std::min<std::size_t>(lines_.size(), 200);
         at < lines_.size(); ++at) {
      const Line& line = lines_[at];
      const Cells cells = grid_.cells(line);
      if (filled_width(cells) != layout_.width) continue;
      // Row names are quoted, count the rows or stand beside fractions. Otherwise the line above
      // is a title.
      if (!line.text.starts_with('"') && !beside_fractions && is_numeric(0) && !entries.empty() &&
          parse_number(cells[0], '.') != parse_number(entries.back(), '.').value_or(0) + 1) {
        return false;
      }
      entries.push_back(cells[0]);
    }
    std::ranges::sort(entries);
    return std::ranges::adjacent_find(entries) == entries.end();
  }

  bool fits_as_header(const Cells& cells) const {
    return filled_width(cells) >= layout_.width || lacks_index_name(cells);
  }

  void name_columns(std::size_t first) {
    // Of several lines that fit, the upper holds the names and the lower, say, their units.
    std::size_t header = first;
    while (header > 0 &&
           (header == first || lines_[header - 1].number + 1 == lines_[header].number) &&
           (header == first ? fits_as_header(grid_.cells(lines_[header - 1]))
                            : filled_width(grid_.cells(lines_[header - 1])) == layout_.width)) {
      --header;
    }
    if (header < first) header_ = grid_.cells(lines_[header]);
    // NumPy writes its header as a comment.
    for (const Line& comment : grid_.comments()) {
      const bool above =
          header == first && first < lines_.size() && comment.number < lines_[first].number;
      if (above && std::ssize(grid_.cells(comment)) == layout_.width)
        header_ = grid_.cells(comment);
    }
    if (!header_.empty() && std::ssize(header_) < layout_.width) layout_.names.emplace_back();
    for (const std::string_view cell : header_) layout_.names.push_back(unescaped(cell));
    if (!header_.empty()) layout_.names.resize(layout_.width);

    if (header < first) header_line_ = lines_[header];
    titles_ = static_cast<Index>(first) - (header < first ? 1 : 0);
  }

  /// As where files were joined, each perhaps with its byte-order mark.
  bool repeats_header(const Line& line) const {
    return header_line_ && line.text.ends_with(header_line_->text) && count_words(header_) > 0 &&
           grid_.cells(line) == header_;
  }

  void collect_rows(std::size_t first) {
    Index repeats = 0;
    for (const Line& line : lines_ | std::views::drop(first)) {
      if (repeats_header(line)) {
        ++repeats;
      } else {
        layout_.rows.push_back(line);
      }
    }
    if (layout_.rows.empty()) reject("{} holds a header but no rows", name_);
    if (header_line_) {
      note("took line {} as the header{}", header_line_->number,
           repeats == 0 ? "" : ", and skipped it again on " + counted(repeats, "line"));
    }
    if (titles_ > 0) note("skipped {} of text above the data", counted(titles_, "line"));
    if (!grid_.comments().empty())
      note("skipped {}", counted(std::ssize(grid_.comments()), "comment line"));
  }

  /// Last columns that only a few rows fill, as remarks are.
  void add_sparse_columns() {
    layout_.usual_width = layout_.width;
    const Index most =
        header_.empty() ? std::ssize(grid_.cells(layout_.rows.back())) : filled_width(header_);
    if (most <= layout_.width) return;
    const std::size_t first_size = grid_.cells(layout_.rows.front()).size();
    for (const Line& row : layout_.rows) {
      const Cells cells = grid_.cells(row);
      if (header_.empty() && cells.size() != first_size) continue;
      layout_.width = std::clamp(filled_width(cells), layout_.width, most);
    }
    for (Index col = layout_.usual_width; col < layout_.width; ++col) {
      if (!header_.empty()) layout_.names.push_back(unescaped(header_[col]));
      layout_.kinds.push_back(CellKind::empty);
    }
  }

  void warn_of_doubts(std::size_t first) {
    const Index usual = layout_.usual_width;
    if (header_.empty() && first > 0 && usual > 1 && is_numeric(0) &&
        std::ssize(grid_.cells(lines_[first - 1])) == usual - 1 && options_.skip_columns.empty() &&
        grid_.cells(layout_.rows.back())[0].find_first_of(".eE") == std::string_view::npos &&
        (usual > 2 || lines_[first - 1].text.find(' ') == std::string_view::npos)) {
      layout_.warnings.push_back(
          fmt::format("line {} has one name fewer than there are columns, as R writes them; if "
                      "column 1 holds row names, {} leaves it out",
                      lines_[first - 1].number, option::skip_columns(1)));
    }
    for (const Line& line : grid_.marked()) {
      const Cells cells = grid_.cells(line);
      if (is_numeric(0) || filled_width(cells) != usual || 2 * count_numbers(cells) < usual)
        continue;
      layout_.warnings.push_back(
          fmt::format("line {} was skipped as a comment; if it is a row, put its label in quotes",
                      line.number));
      break;
    }
  }

  template <class... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    layout_.notes.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  const TextGrid& grid_;
  const Lines& lines_;
  const std::string& name_;
  const ReadOptions& options_;
  TextLayout layout_;
  std::vector<Cells> sample_;
  bool fractions_ = false;
  Cells header_;
  std::optional<Line> header_line_;
  Index titles_ = 0;
};

}  // namespace

std::string describe_column(const std::vector<std::string>& names, Index col) {
  const bool named = col < std::ssize(names) && !names[col].empty();
  return fmt::format("column {}{}", col + 1, named ? " (" + quote(names[col]) + ")" : "");
}

TextLayout find_layout(const TextGrid& grid, const ReadOptions& options) {
  return LayoutFinder(grid, options).find();
}

}  // namespace gramscope::detail
