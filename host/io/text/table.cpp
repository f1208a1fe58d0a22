#include "io/text/table.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "backend/array.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "io/labels.hpp"
#include "io/text/columns.hpp"
#include "io/text/encoding.hpp"
#include "io/text/memory.hpp"
#include "io/text/number.hpp"

namespace gramscope::detail {
namespace {

/// What a table's cells say. Tables that differ only in their choice of columns share it.
struct TableContents {
  std::string path;
  std::string name;
  Matrix values = {};  ///< Of the columns that were read as numbers.
  /// Each label is held once, and a row has its place in that list.
  std::vector<std::string> classes = {};
  std::vector<Index> row_classes = {};
  std::vector<std::string> notes = {};
  std::vector<std::string> warnings = {};
};

class Table : public Source {
 public:
  Table(TableContents contents, ColumnChoice columns)
      : contents_(std::make_shared<TableContents>(std::move(contents))),
        columns_(std::move(columns)) {
    columns_.leave_out_counters(contents_->values);
  }

  bool leave_out_labels(const std::vector<std::string>& labels) {
    return columns_.leave_out_labels(contents_->values, labels);
  }

  Index rows() const override { return contents_->values.rows(); }
  Index cols() const override { return std::ssize(columns_.data()); }
  ElementType type() const override { return ElementType::float64; }
  std::string name() const override { return contents_->name; }
  std::vector<std::string> files() const override { return {contents_->path}; }
  std::string step_unit() const override { return columns_.step_unit(); }
  std::vector<std::string> warnings() const override { return with_name(contents_->warnings); }

  std::vector<std::string> notes() const override {
    std::vector<std::string> all = contents_->notes;
    std::ranges::move(columns_.notes(), std::back_inserter(all));
    return with_name(std::move(all));
  }

  std::vector<std::string> labels() const override {
    const std::vector<Index>& row_classes = contents_->row_classes;
    double bytes = 0;
    for (const Index place : row_classes)
      bytes += static_cast<double>(sizeof(std::string) + contents_->classes[place].size());
    require_text_memory(contents_->path, bytes);
    std::vector<std::string> labels;
    labels.reserve(row_classes.size());
    for (const Index place : row_classes) labels.push_back(contents_->classes[place]);
    return labels;
  }

  std::vector<Index> steps() const override {
    std::vector<Index> steps(columns_.steps() ? rows() : 0);
    for (Index row = 0; row < std::ssize(steps); ++row)
      steps[row] = static_cast<Index>(contents_->values(row, *columns_.steps()));
    return steps;
  }

  void read(Index first_row, Index first_col, MatrixView out) const override {
    const Index* wanted = columns_.data().data() + first_col;
    for (Index row = 0; row < out.rows; ++row) {
      const double* stored = &contents_->values(first_row + row, 0);
      std::transform(wanted, wanted + out.cols, out.row<double>(row),
                     [&](Index col) { return stored[col]; });
    }
  }

 private:
  std::vector<std::string> with_name(std::vector<std::string> messages) const {
    for (std::string& message : messages) message.insert(0, contents_->name + ": ");
    return messages;
  }

  std::shared_ptr<const TableContents> contents_;
  ColumnChoice columns_;
};

/// Turns the cells of the chosen columns into numbers and labels.
class CellReader {
 public:
  CellReader(const TextGrid& grid, const TextLayout& layout, const ColumnChoice& columns,
             const ReadOptions& options)
      : grid_(grid), layout_(layout), columns_(columns), options_(options) {}

  TableContents read(const Bytes& bytes) {
    contents_ = {bytes.name(), bytes.short_name()};
    contents_.notes = layout_.notes;
    contents_.warnings = layout_.warnings;
    const Index rows = std::ssize(layout_.rows);
    const Index cols = std::ssize(columns_.numeric());
    // The numbers must leave as much again for the job, which may copy them.
    require_text_memory(bytes.name(), bytes_of(rows, 2 * cols + (columns_.label() ? 1 : 0)));
    if (options_.delimiter == 0 && options_.decimal == 0) refuse_split_decimals();
    decimal_ = options_.decimal != 0 ? options_.decimal : find_decimal_mark();
    if (decimal_ == ',') contents_.notes.emplace_back("read commas as decimal marks");
    contents_.values = Matrix(rows, cols);
    has_labels_ = columns_.label().has_value();
    contents_.row_classes.reserve(has_labels_ ? rows : 0);
    for (Index row = 0; const Line& line : layout_.rows) read_row(line, row++);
    if (!has_labels_) contents_.row_classes = {};
    return std::move(contents_);
  }

 private:
  std::string place(const Line& line, Index col) const {
    return fmt::format("{}: line {}, {}", grid_.name(), line.number,
                       describe_column(layout_.names, col));
  }

  /// One name above two columns of digits may be one column with decimal commas.
  void refuse_split_decimals() const {
    const Line top = grid_.lines().front();
    if (grid_.delimiter() != ',' || layout_.width != 2 || top.number == layout_.rows[0].number ||
        grid_.cells(top).size() != 1) {
      return;
    }
    for (const Line& line : layout_.rows) {
      if (line.text.find_first_not_of("-0123456789,") != std::string_view::npos) return;
    }
    reject("{}: {} may be one number or two; say which with {} or {}", place(layout_.rows[0], 0),
           quote(layout_.rows[0].text), option::decimal(","), option::delimiter(","));
  }

  /// The first cell that only one mark explains decides. "1,234" and "1.234" fit both.
  char find_decimal_mark() const {
    std::string undecided;
    char mark = '.';
    bool whole_numbers = false;
    for (const Line& line : layout_.rows) {
      const Cells cells = grid_.cells(line);
      for (const Index col : columns_.numeric()) {
        if (col >= std::ssize(cells) || columns_.is_skipped(col)) continue;
        const std::optional<double> by_point = parse_number(cells[col], '.');
        const std::optional<double> by_comma = parse_number(cells[col], ',');
        if (by_point.has_value() != by_comma.has_value()) return by_point ? '.' : ',';
        const std::size_t at = cells[col].find_first_of(".,");
        whole_numbers = whole_numbers || (by_point && at == std::string_view::npos);
        if (by_point && at != std::string_view::npos && undecided.empty()) {
          undecided = place(line, col) + ": " + quote(cells[col]);
          mark = cells[col][at];
        }
      }
    }
    // Three decimals throughout are a format. Beside whole numbers, they may be thousands.
    const bool semicolons = grid_.delimiter() == ';';
    if (undecided.empty() || (mark == '.' && !semicolons) || (semicolons && !whole_numbers))
      return mark;
    reject("{} may have decimals or thousands; say which with {} or {}", undecided,
           option::decimal(","), option::decimal("."));
  }

  void read_row(const Line& line, Index row) {
    Cells cells = grid_.cells(line);
    while (std::ssize(cells) > layout_.width && cells.back().empty()) cells.pop_back();
    if (std::ssize(cells) >= layout_.usual_width && std::ssize(cells) < layout_.width)
      cells.resize(layout_.width);
    if (std::ssize(cells) != layout_.width) {
      reject("{}: line {} has {}, but most rows have {}; {} is {}", grid_.name(), line.number,
             counted(std::ssize(cells), "cell"), layout_.width,
             describe_column(layout_.names, std::min(layout_.width, std::ssize(cells))),
             std::ssize(cells) < layout_.width ? "missing" : "extra");
    }
    for (Index at = 0; const Index col : columns_.numeric()) {
      const double value = parse_number(cells[col], decimal_).value_or(NAN);
      if (!std::isfinite(value) && !columns_.is_skipped(col)) refuse_cell(row, col, cells[col]);
      contents_.values(row, at++) = value;
    }
    if (has_labels_) read_label(line, cells[*columns_.label()]);
  }

  void read_label(const Line& line, std::string_view cell) {
    // A column that nobody asked for gives labels only if they are complete, and few enough to be
    // classes.
    constexpr std::size_t kMostUnaskedClasses = 1000;
    // A class takes a node of the map, and its text with room for the list to double.
    constexpr double kBytesPerClass = 192;
    const bool asked = !options_.label_column.empty();
    if (asked && cell.empty()) reject("{} has no label", place(line, *columns_.label()));
    std::vector<std::string>& classes = contents_.classes;
    const auto [known, is_new] = places_.try_emplace(cell, std::ssize(classes));
    if (is_new && classes.size() == classes.capacity())
      require_text_memory(grid_.name(), kBytesPerClass * static_cast<double>(classes.size()));
    if (is_new) classes.push_back(canonical_label(unescaped(cell)));
    contents_.row_classes.push_back(known->second);
    has_labels_ = asked || (!cell.empty() && classes.size() <= kMostUnaskedClasses);
  }

  [[noreturn]] void refuse_cell(Index row, Index col, std::string_view cell) const {
    const std::string where = place(layout_.rows[row], col);
    const std::string header = row == 0 && layout_.names.empty()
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

  const TextGrid& grid_;
  const TextLayout& layout_;
  const ColumnChoice& columns_;
  const ReadOptions& options_;
  TableContents contents_;
  char decimal_ = '.';
  bool has_labels_ = false;
  std::map<std::string_view, Index> places_;  ///< Of each cell's label, among the classes.
};

}  // namespace

std::unique_ptr<Source> read_table(const Bytes& bytes, const ReadOptions& options) {
  if (options.decimal != 0 && options.decimal != '.' && options.decimal != ',')
    reject("the decimal mark must be a point or a comma");
  std::string text = read_text(bytes);
  // A comma that is the decimal mark does not also delimit, unless the numbers are quoted.
  const bool one_column =
      options.decimal == ',' && text.find_first_of(";\t| \"") == std::string::npos;
  const char delimiter = options.delimiter == 0 && one_column ? ';' : options.delimiter;
  const TextGrid grid(std::move(text), delimiter, bytes.name());
  const TextLayout layout = find_layout(grid, options);
  const ColumnChoice columns(grid, layout, options);
  return std::make_unique<Table>(CellReader(grid, layout, columns, options).read(bytes), columns);
}

std::unique_ptr<Source> without_label_columns(const Source& source,
                                              const std::vector<std::string>& labels) {
  const auto* table = dynamic_cast<const Table*>(&source);
  if (table == nullptr || std::ssize(labels) != table->rows()) return nullptr;
  auto rest = std::make_unique<Table>(*table);
  return rest->leave_out_labels(labels) ? std::move(rest) : nullptr;
}

}  // namespace gramscope::detail
