#include "io/text/table.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/options.hpp"
#include "core/text.hpp"
#include "io/labels.hpp"
#include "io/text/encoding.hpp"
#include "io/text/layout.hpp"
#include "io/text/number.hpp"

namespace gramscope::detail {
namespace {

class Table : public Source {
 public:
  Table(const Bytes& bytes, const ReadOptions& options) : name_(bytes.name()) {
    if (options.decimal != 0 && options.decimal != '.' && options.decimal != ',') {
      reject("the decimal mark must be a point or a comma");
    }
    // A comma that is the decimal mark does not also delimit, unless the numbers are quoted.
    std::string text = read_text(bytes);
    const bool one_column =
        options.decimal == ',' && text.find_first_of(";\t| \"") == std::string::npos;
    const TextGrid grid(std::move(text),
                        options.delimiter == 0 && one_column ? ';' : options.delimiter);
    TextLayout layout = find_layout(grid, name_, options);
    notes_ = std::move(layout.notes);
    warnings_ = std::move(layout.warnings);
    if (options.delimiter == 0 && options.decimal == 0) refuse_split_decimals(grid, layout);
    const char decimal = options.decimal != 0 ? options.decimal : find_decimal_mark(grid, layout);
    if (decimal == ',') notes_.push_back(name_ + ": read commas as decimal marks");
    values_ = Matrix(std::ssize(layout.rows), std::ssize(layout.numeric));
    for (Index row = 0; row < values_.rows(); ++row) read_row(grid, layout, decimal, row);
    note_suspects(layout);
  }

  Index rows() const override { return values_.rows(); }
  Index cols() const override { return values_.cols(); }
  ElementType type() const override { return ElementType::float64; }
  std::string name() const override { return name_; }
  std::vector<std::string> notes() const override { return notes_; }
  std::vector<std::string> labels() const override { return labels_; }
  void read(Index first_row, Index first_col, MatrixView out) const override {
    for (Index row = 0; row < out.rows; ++row) {
      std::memcpy(out.row<double>(row), &values_(first_row + row, first_col),
                  out.cols * sizeof(double));
    }
  }

 private:
  std::string place(const TextLayout& layout, const Line& line, Index col) const {
    return fmt::format("{}: line {}, {}", name_, line.number, layout.describe(col));
  }

  /// One name above two columns of digits may be one column with decimal commas.
  void refuse_split_decimals(const TextGrid& grid, const TextLayout& layout) const {
    const Line& top = grid.lines().front();
    if (grid.delimiter() != ',' || layout.width != 2 || top.number == layout.rows[0].number ||
        grid.cells(top).size() != 1) {
      return;
    }
    for (const Line& line : layout.rows) {
      if (line.text.find_first_not_of("-0123456789,") != std::string_view::npos) return;
    }
    reject("{}: {} may be one number or two; say which with {} or {}",
           place(layout, layout.rows[0], 0), quote(layout.rows[0].text), option::decimal(","),
           option::delimiter(","));
  }

  /// The first cell that only one mark explains decides. "1,234" and "1.234" fit both.
  char find_decimal_mark(const TextGrid& grid, const TextLayout& layout) const {
    std::string undecided;
    char mark = '.';
    bool whole_numbers = false;
    for (const Line& line : layout.rows) {
      const Cells cells = grid.cells(line);
      for (const Index col : layout.numeric) {
        if (col >= std::ssize(cells)) continue;
        const std::optional<double> by_point = parse_number(cells[col], '.');
        const std::optional<double> by_comma = parse_number(cells[col], ',');
        if (by_point.has_value() != by_comma.has_value()) return by_point ? '.' : ',';
        const std::size_t at = cells[col].find_first_of(".,");
        whole_numbers = whole_numbers || (by_point && at == std::string_view::npos);
        if (by_point && at != std::string_view::npos && undecided.empty()) {
          undecided = place(layout, line, col) + ": " + quote(cells[col]);
          mark = cells[col][at];
        }
      }
    }
    // Three decimals throughout are a format. Beside whole numbers, they may be thousands.
    const bool semicolons = grid.delimiter() == ';';
    if (undecided.empty() || (mark == '.' && !semicolons) || (semicolons && !whole_numbers))
      return mark;
    reject("{} may have decimals or thousands; say which with {} or {}", undecided,
           option::decimal(","), option::decimal("."));
  }

  void read_row(const TextGrid& grid, const TextLayout& layout, char decimal, Index row) {
    const Line& line = layout.rows[row];
    Cells cells = grid.cells(line);
    while (std::ssize(cells) > layout.width && cells.back().empty()) cells.pop_back();
    if (std::ssize(cells) >= layout.usual_width && std::ssize(cells) < layout.width)
      cells.resize(layout.width);
    if (std::ssize(cells) != layout.width) {
      reject("{}: line {} has {}, but most rows have {}; {} is {}", name_, line.number,
             counted(std::ssize(cells), "cell"), layout.width,
             layout.describe(std::min(layout.width, std::ssize(cells))),
             std::ssize(cells) < layout.width ? "missing" : "extra");
    }
    for (Index at = 0; at < values_.cols(); ++at) {
      const Index col = layout.numeric[at];
      const std::optional<double> value = parse_number(cells[col], decimal);
      if (!value || !std::isfinite(*value)) refuse_cell(layout, row, col, cells[col]);
      values_(row, at) = *value;
    }
    if (!layout.label) return;
    if (cells[*layout.label].empty()) reject("{} has no label", place(layout, line, *layout.label));
    labels_.push_back(canonical_label(unescaped(cells[*layout.label])));
  }

  [[noreturn]] void refuse_cell(const TextLayout& layout, Index row, Index col,
                                std::string_view cell) const {
    const std::string where = place(layout, layout.rows[row], col);
    const std::string header = row == 0 && layout.names.empty()
                                   ? "; if this line is a header, use " + option::header()
                                   : "";
    if (is_missing(cell)) {
      reject("{}: the value is missing{}; fill it in, or use {}{}", where,
             cell.empty() ? "" : " (" + quote(cell) + ")", option::skip_columns(col + 1), header);
    }
    if (!std::isfinite(parse_number(cell, '.').value_or(0)))
      reject("{}: {} is not finite", where, quote(cell));
    if (is_number(cell))
      reject("{}: {} has another decimal mark than the rest; see {}", where, quote(cell),
             option::decimal("MARK"));
    reject("{}: {} is not a number; use {} if the column holds labels, or {}{}", where, quote(cell),
           option::label_column(col + 1), option::skip_columns(col + 1), header);
  }

  /// A first column of evenly spaced whole numbers, or a rising one that is named like a counter.
  bool counts_rows(Index at, const std::string& name) const {
    constexpr std::array<std::string_view, 14> kCounters{
        "step",  "steps", "global_step", "_step", "iter", "iteration", "epoch",
        "index", "idx",   "id",          "row",   "t",    "time",      "timestamp"};
    if (values_.rows() < 3) return false;
    const double stride = values_(1, at) - values_(0, at);
    bool even = at == 0 && values_.rows() >= 4 && stride >= 1 && stride == std::round(stride);
    bool rising =
        std::ranges::count(kCounters, name) > 0 && values_(values_.rows() - 1, at) > values_(0, at);
    for (Index row = 1; (even || rising) && row < values_.rows(); ++row) {
      even = even && values_(row, at) == values_(row - 1, at) + stride;
      rising = rising && values_(row, at) >= values_(row - 1, at);
    }
    return even || rising;
  }

  /// Columns that are read as data, though they look like something else.
  void note_suspects(const TextLayout& layout) {
    for (Index at = 0; at < values_.cols(); ++at) {
      const Index col = layout.numeric[at];
      if (counts_rows(at, layout.names.empty() ? "" : lowercase(layout.names[col]))) {
        warnings_.push_back(
            fmt::format("{}: {} counts the rows, but is read as data; {} leaves it out", name_,
                        layout.describe(col), option::skip_columns(col + 1)));
      } else if (!layout.label && !layout.names.empty() && is_label_heading(layout.names[col])) {
        warnings_.push_back(fmt::format("{}: {} is read as data; use {} if it holds labels", name_,
                                        layout.describe(col), option::label_column(col + 1)));
      }
    }
  }

  std::vector<std::string> warnings() const override { return warnings_; }

  std::string name_;
  Matrix values_;
  std::vector<std::string> labels_;
  std::vector<std::string> notes_;
  std::vector<std::string> warnings_;
};

}  // namespace

std::unique_ptr<Source> read_table(const Bytes& bytes, const ReadOptions& options) {
  return std::make_unique<Table>(bytes, options);
}

}  // namespace gramscope::detail
