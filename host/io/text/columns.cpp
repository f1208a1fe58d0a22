#include "io/text/columns.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>
#include <set>

#include "core/options.hpp"
#include "core/text.hpp"
#include "io/text/counters.hpp"
#include "io/text/encoding.hpp"

namespace gramscope::detail {
namespace {

/// By name, or by number from 1, or from −1 at the end.
Index column_named(const std::string& file, const TextLayout& layout, const std::string& wanted,
                   const option::Option& given) {
  const auto& names = layout.names;
  auto found = std::ranges::find(names, composed(wanted), composed);
  if (found == names.end()) found = std::ranges::find(names, lowercase(wanted), lowercase);
  Index number = 0;
  const bool numeral = std::from_chars(wanted.data(), wanted.data() + wanted.size(), number).ptr ==
                       wanted.data() + wanted.size();
  if (numeral && number != 0 && number >= -layout.width && number <= layout.width) {
    const Index col = number > 0 ? number - 1 : layout.width + number;
    if (found == names.end() || found - names.begin() == col) return col;
    reject(
        "{}: {} is the name of one column and the number of another; count from the end, as {} or "
        "{}",
        file, given(printable(wanted)), found - names.begin() - layout.width, col - layout.width);
  }
  if (found != names.end()) return found - names.begin();
  std::vector<std::string> quoted(names.size());
  std::ranges::transform(names, quoted.begin(), quote);
  reject("{} has no column {} for {}; give a number from 1 to {}, or -1 for the last{}", file,
         quote(wanted), given(printable(wanted)), layout.width,
         names.empty() ? "" : ", or one of " + listing(quoted));
}

/// The columns that no row fills.
std::vector<bool> empty_columns(const TextGrid& grid, const TextLayout& layout) {
  std::vector<bool> empty(layout.width);
  for (Index col = 0; col < layout.width; ++col) empty[col] = layout.kinds[col] == CellKind::empty;
  if (std::ranges::count(empty, true) == 0) return empty;
  for (const Line& row : layout.rows) {
    const Cells cells = grid.cells(row);
    for (Index col = 0; col < std::min(layout.width, std::ssize(cells)); ++col)
      empty[col] = empty[col] && cells[col].empty();
  }
  return empty;
}

/// Whether each class has one whole number, and no two have the same.
bool encodes(NumberColumn column, const std::vector<std::string>& labels) {
  // Only rows whose class was seen before can tell against it.
  constexpr Index kFewestRepeats = 6;
  std::map<std::string_view, double> codes;
  std::set<double> used;
  for (Index row = 0; row < column.size(); ++row) {
    const double value = column[row];
    const auto [code, is_new] = codes.emplace(labels[row], value);
    if (code->second != value || value != std::round(value)) return false;
    if (is_new && !used.insert(value).second) return false;
  }
  return codes.size() > 1 && column.size() - std::ssize(codes) >= kFewestRepeats;
}

}  // namespace

ColumnChoice::ColumnChoice(const TextGrid& grid, const TextLayout& layout,
                           const ReadOptions& options)
    : names_(layout.names), headings_(layout.width, Heading::other), asked_(layout.width) {
  const std::string& file = grid.name();
  if (!options.label_column.empty())
    label_ = column_named(file, layout, options.label_column, option::label_column);
  for (const std::string& wanted : options.skip_columns)
    asked_[column_named(file, layout, wanted, option::skip_columns)] = Asked::skip;
  for (const std::string& wanted : options.keep_columns) {
    const Index col = column_named(file, layout, wanted, option::keep_columns);
    if (asked_[col] == Asked::skip || col == label_) {
      reject("{}: {} cannot be both kept as data and left out", file, describe_column(names_, col));
    }
    asked_[col] = Asked::keep;
  }
  const std::vector<bool> empty = empty_columns(grid, layout);
  bool leading = true;
  for (Index col = 0; col < layout.width; leading = leading && empty[col], ++col) {
    // Further right, a blank name is only a gap in the header.
    if (!names_.empty() && (leading || !names_[col].empty()))
      headings_[col] = heading_of(names_[col]);
    if (col == label_) continue;
    if (!empty[col] || asked_[col] != Asked::nothing) {
      choose_by_cells(layout.kinds[col], col);
    } else {
      left_out_[Reason::empty].push_back(col);
    }
  }
  if (data_.empty()) reject("{} has no column left to read", file);
}

void ColumnChoice::choose_by_cells(CellKind kind, Index col) {
  const Heading heading = headings_[col];
  if (asked_[col] == Asked::skip) {
    // It is no data, but may still give the steps.
    if (heading <= Heading::time && kind == CellKind::whole) numeric_.push_back(col);
    return;
  }
  const bool open = asked_[col] == Asked::nothing;
  if (open && heading == Heading::label && kind != CellKind::fractional) {
    left_out_[kind == CellKind::whole ? Reason::labels : Reason::words].push_back(col);
    label_ = label_.value_or(col);
  } else if (open && heading != Heading::other && kind == CellKind::words) {
    left_out_[heading == Heading::unnamed ? Reason::index : Reason::words].push_back(col);
  } else {
    data_.push_back(std::ssize(numeric_));
    numeric_.push_back(col);
  }
}

bool ColumnChoice::leave_out_if(const std::function<std::optional<Reason>(Index)>& test) {
  std::vector<Index> rest;
  auto left_out = left_out_;
  for (const Index at : data_) {
    const Index col = numeric_[at];
    const std::optional<Reason> reason = asked_[col] == Asked::keep ? std::nullopt : test(at);
    reason ? left_out[*reason].push_back(col) : rest.push_back(at);
  }
  // What holds for every column sets none apart.
  if (rest.empty() || rest.size() == data_.size()) return false;
  data_ = std::move(rest);
  left_out_ = std::move(left_out);
  return true;
}

void ColumnChoice::leave_out_counters(const Matrix& values) {
  leave_out_if([&](Index at) -> std::optional<Reason> {
    const Heading heading = headings_[numeric_[at]];
    if (!counts_as_named({values, at}, heading)) return std::nullopt;
    return heading == Heading::unnamed ? Reason::index : Reason::counter;
  });
  // Without a telling name, counters stand at an edge of the table, and are its smaller part.
  const Index count = std::ssize(data_);
  const auto run_length = [&](auto&& columns, auto counts) {
    const auto other =
        std::ranges::find_if_not(columns, [&](Index at) { return counts({values, at}); });
    const Index length = other - columns.begin();
    return 2 * length <= count ? length : 0;
  };
  const Index first = data_[run_length(data_, counts_evenly)];
  const Index last = data_[count - 1 - run_length(data_ | std::views::reverse, numbers_the_rows)];
  leave_out_if([&](Index at) {
    return at < first || at > last ? std::optional(Reason::counter) : std::nullopt;
  });
  for (Index at = 0; at < values.cols(); ++at) {
    if (!std::ranges::binary_search(data_, at)) offer_as_steps(values, at);
  }
}

void ColumnChoice::offer_as_steps(const Matrix& values, Index at) {
  constexpr double kLargestExact = 0x1p53;
  const NumberColumn column{values, at};
  const Heading heading = headings_[numeric_[at]];
  if (heading == Heading::identifier || heading == Heading::label) return;
  if (!column.is_whole() || !column.rises_strictly()) return;
  if (column[0] < 0 || column[column.size() - 1] > kLargestExact) return;
  // Without a name, only even strides above 1 are steps. The rest is an index, perhaps filtered.
  const bool named = heading <= Heading::time;
  if (!named && (column[1] - column[0] == 1 || !counts_evenly(column))) return;
  if (!steps_ || heading < headings_[numeric_[*steps_]]) steps_ = at;
}

bool ColumnChoice::leave_out_labels(const Matrix& values, const std::vector<std::string>& labels) {
  return leave_out_if([&](Index at) {
    return encodes({values, at}, labels) ? std::optional(Reason::labels) : std::nullopt;
  });
}

std::string ColumnChoice::step_unit() const {
  if (!steps_) return "row";
  const Heading heading = headings_[numeric_[*steps_]];
  return heading == Heading::step ? "step" : heading == Heading::epoch ? "epoch" : "";
}

std::vector<std::string> ColumnChoice::notes() const {
  constexpr std::size_t kMostNamed = 6;
  std::vector<std::string> notes;
  for (const auto& [reason, columns] : left_out_) {
    std::vector<std::string> described;
    for (const Index col : columns) described.push_back(describe_column(names_, col));
    const bool one = columns.size() == 1;
    const char* why = "";
    switch (reason) {
      case Reason::empty:
        why = one ? "which is empty" : "which are empty";
        break;
      case Reason::index:
        why = one ? "an unnamed index" : "unnamed indices";
        break;
      case Reason::counter:
        why = one ? "which counts or identifies the rows" : "which count or identify the rows";
        break;
      case Reason::words:
        why = one ? "which holds names" : "which hold names";
        break;
      case Reason::labels:
        why = one ? "which holds labels" : "which hold labels";
        break;
    }
    notes.push_back(fmt::format("left out {}, {}", listing(described, kMostNamed), why));
    if (reason == Reason::empty || reason == Reason::words) continue;
    notes.back() += fmt::format("; {} reads {} as data", option::keep_columns(columns[0] + 1),
                                one ? "it" : "the first");
  }
  return notes;
}

}  // namespace gramscope::detail
