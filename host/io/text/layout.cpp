#include "io/text/layout.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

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
  LayoutFinder(const TextGrid& grid, const std::string& name, const ReadOptions& options)
      : grid_(grid), lines_(grid.lines()), name_(name), options_(options) {}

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
    choose_columns();
    return std::move(layout_);
  }

 private:
  /// Learns what a row looks like from the later lines, which no title reaches.
  void survey() {
    std::vector<Cells> sample;
    const std::size_t step = std::max<std::size_t>(1, lines_.size() / 200);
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
    sample_ = sample;
    numeric_.resize(layout_.width);
    empty_.resize(layout_.width);
    for (Index col = 0; col < layout_.width; ++col) {
      const auto numbers =
          std::ranges::count_if(sample, [&](const Cells& row) { return is_number(row[col]); });
      numeric_[col] = 2 * numbers >= std::ssize(sample);
      empty_[col] = std::ranges::all_of(sample, [&](const Cells& row) { return row[col].empty(); });
      for (const Cells& row : sample) {
        fractions_ = fractions_ || (is_number(row[col]) &&
                                    row[col].find_first_of(".,eE") != std::string_view::npos);
      }
    }
  }

  /// Words where a row has numbers.
  Index misplaced_words(const Cells& cells) const {
    Index count = 0;
    for (Index col = 0; col < std::min(layout_.width, std::ssize(cells)); ++col) {
      count += numeric_[col] && count_words({cells[col]}) > 0 ? 1 : 0;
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
      const bool indexed = cells[0].empty() && !empty_[0];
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
    const auto value_of = [](std::string_view cell) {
      return parse_number(cell, '.').value_or(parse_number(cell, ',').value_or(NAN));
    };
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
           (!numeric_[0] || grid_.cells(lines_.back())[0].find('.') == std::string_view::npos) &&
           first_column_is_distinct();
  }

  bool first_column_is_distinct() const {
    std::vector<std::string_view> entries;
    for (std::size_t at = lines_.size() - std::min<std::size_t>(lines_.size(), 200);
         at < lines_.size(); ++at) {
      const Line& line = lines_[at];
      const Cells cells = grid_.cells(line);
      if (filled_width(cells) != layout_.width) continue;
      // Row names are quoted or count the rows; otherwise the line above is a title.
      if (!line.text.starts_with('"') && numeric_[0] && !entries.empty() &&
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

    if (header < first) note("took line {} as the header", lines_[header].number);
    const Index titles = static_cast<Index>(first) - (header < first ? 1 : 0);
    if (titles > 0) note("skipped {} of text above the data", counted(titles, "line"));
    if (!grid_.comments().empty())
      note("skipped {}", counted(std::ssize(grid_.comments()), "comment line"));
    if (header < first && count_words(header_) > 0) header_text_ = lines_[header].text;
  }

  void collect_rows(std::size_t first) {
    for (; first < lines_.size(); ++first) {
      if (lines_[first].text != header_text_) {
        layout_.rows.push_back(lines_[first]);
      } else {
        note("skipped the header again on line {}", lines_[first].number);
      }
    }
    if (layout_.rows.empty()) reject("{} holds a header but no rows", name_);
  }

  /// Last columns that only a few rows fill, as remarks are.
  void add_sparse_columns() {
    layout_.usual_width = layout_.width;
    const Index most =
        header_.empty() ? std::ssize(grid_.cells(layout_.rows.back())) : filled_width(header_);
    if (most <= layout_.width) return;
    for (const Line& row : layout_.rows) {
      const Cells cells = grid_.cells(row);
      if (header_.empty() && std::ssize(cells) != std::ssize(grid_.cells(layout_.rows.front())))
        continue;
      layout_.width = std::clamp(filled_width(cells), layout_.width, most);
    }
    for (Index col = layout_.usual_width; col < layout_.width; ++col) {
      if (!header_.empty()) layout_.names.push_back(unescaped(header_[col]));
      empty_.push_back(true);
    }
  }

  void warn_of_doubts(std::size_t first) {
    const Index usual = layout_.usual_width;
    if (header_.empty() && first > 0 && usual > 1 && numeric_[0] &&
        std::ssize(grid_.cells(lines_[first - 1])) == usual - 1 && options_.skip_columns.empty() &&
        grid_.cells(layout_.rows.back())[0].find_first_of(".eE") == std::string_view::npos &&
        (usual > 2 || lines_[first - 1].text.find(' ') == std::string_view::npos)) {
      layout_.warnings.push_back(
          fmt::format("{}: line {} has one name fewer than there are columns, as R writes them; if "
                      "column 1 holds row names, {} leaves it out",
                      name_, lines_[first - 1].number, option::skip_columns(1)));
    }
    for (const Line& line : grid_.marked()) {
      const Cells cells = grid_.cells(line);
      if (numeric_[0] || filled_width(cells) != usual || 2 * count_numbers(cells) < usual) continue;
      layout_.warnings.push_back(fmt::format(
          "{}: line {} was skipped as a comment; if it is a row, put its label in quotes", name_,
          line.number));
      break;
    }
  }

  /// By name, or by number from 1, or from −1 at the end.
  Index column_named(const std::string& wanted, const option::Option& given) const {
    const auto& names = layout_.names;
    auto found = std::ranges::find(names, wanted);
    if (found == names.end()) found = std::ranges::find(names, lowercase(wanted), lowercase);
    Index number = 0;
    const bool numeral =
        std::from_chars(wanted.data(), wanted.data() + wanted.size(), number).ptr ==
        wanted.data() + wanted.size();
    if (numeral && number != 0 && number >= -layout_.width && number <= layout_.width) {
      const Index col = number > 0 ? number - 1 : layout_.width + number;
      if (found == names.end() || found - names.begin() == col) return col;
      reject(
          "{}: {} is the name of one column and the number of another; count from the end, as "
          "{} or {}",
          name_, given(printable(wanted)), found - names.begin() - layout_.width,
          col - layout_.width);
    }
    if (found != names.end()) return found - names.begin();
    std::vector<std::string> quoted(names.size());
    std::ranges::transform(names, quoted.begin(), quote);
    reject("{} has no column {} for {}; give a number from 1 to {}, or -1 for the last{}", name_,
           quote(wanted), given(printable(wanted)), layout_.width,
           names.empty() ? "" : ", or one of " + listing(quoted));
  }

  bool is_index(Index col) const {
    if (layout_.names.empty()) return false;
    const std::string& title = layout_.names[col];
    const bool leading = std::all_of(empty_.begin(), empty_.begin() + col, std::identity());
    return (title.empty() && leading) || title.starts_with("Unnamed: ");
  }

  bool is_empty_throughout(Index col) const {
    return empty_[col] && std::ranges::all_of(layout_.rows, [&](const Line& row) {
             const Cells cells = grid_.cells(row);
             return col >= std::ssize(cells) || cells[col].empty();
           });
  }

  void choose_columns() {
    if (!options_.label_column.empty())
      layout_.label = column_named(options_.label_column, option::label_column);
    std::vector<bool> skipped(layout_.width);
    for (const std::string& wanted : options_.skip_columns)
      skipped[column_named(wanted, option::skip_columns)] = true;
    for (Index col = 0; col < layout_.width; ++col) {
      if (col == layout_.label || skipped[col]) continue;
      if (is_empty_throughout(col)) {
        note("skipped {}, which is empty", layout_.describe(col));
      } else if (is_index(col)) {
        note("skipped column {}, an unnamed index", col + 1);
      } else {
        layout_.numeric.push_back(col);
      }
    }
    if (layout_.numeric.empty()) reject("{} has no column left to read", name_);
  }

  template <class... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    layout_.notes.push_back(name_ + ": " + fmt::format(format, std::forward<Args>(args)...));
  }

  const TextGrid& grid_;
  const std::vector<Line>& lines_;
  const std::string& name_;
  const ReadOptions& options_;
  TextLayout layout_;
  std::vector<Cells> sample_;
  std::vector<bool> numeric_;
  std::vector<bool> empty_;
  bool fractions_ = false;
  Cells header_;
  std::string_view header_text_;
};

}  // namespace

std::string TextLayout::describe(Index col) const {
  const bool named = col < std::ssize(names) && !names[col].empty();
  return fmt::format("column {}{}", col + 1, named ? " (" + quote(names[col]) + ")" : "");
}

TextLayout find_layout(const TextGrid& grid, const std::string& name, const ReadOptions& options) {
  return LayoutFinder(grid, name, options).find();
}

}  // namespace gramscope::detail
