#include "io/labels.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "core/options.hpp"
#include "core/text.hpp"
#include "io/arrays/npy.hpp"
#include "io/text/encoding.hpp"
#include "io/text/grid.hpp"
#include "io/text/headings.hpp"
#include "io/text/memory.hpp"
#include "io/text/number.hpp"

namespace gramscope::detail {
namespace {

Index label_count(const Shape& shape, const std::string& name) {
  if (std::ranges::count_if(shape, [](Index extent) { return extent != 1; }) > 1) {
    reject("{} has the shape {}, but labels are one value for each row", name, format_shape(shape));
  }
  return element_count(shape, name);
}

/// The cells below the one heading that announces labels, in a table of several columns. Nothing if
/// the file is no such table.
std::optional<std::vector<Line>> cells_of_label_column(const TextGrid& grid, const Bytes& file,
                                                       std::vector<std::string>& notes) {
  if (grid.lines().size() < 2 || grid.delimiter() == ' ') return std::nullopt;
  const auto announces_labels = [](std::string_view cell) {
    return heading_of(cell) == Heading::label;
  };
  const Cells header = grid.cells(grid.lines().front());
  if (header.size() < 2 || header.size() != grid.cells(grid.lines()[1]).size() ||
      std::ranges::count_if(header, announces_labels) != 1 ||
      std::ranges::any_of(header, is_number))
    return std::nullopt;
  const Index col = std::ranges::find_if(header, announces_labels) - header.begin();
  std::vector<Line> cells;
  for (const Line& line : grid.lines() | std::views::drop(1)) {
    const Cells parts = grid.cells(line);
    if (col >= std::ssize(parts) || parts[col].empty())
      reject("{}: line {} has no label", file.name(), line.number);
    if (parts != header) cells.push_back({line.number, parts[col]});
  }
  notes.push_back(fmt::format("{}: took the labels from column {} ({})", file.short_name(), col + 1,
                              quote(header[col])));
  return cells;
}

/// The cells of a file with one label a line, perhaps after an index, or with all on one line.
std::vector<Line> label_cells(const TextGrid& grid, const Bytes& file,
                              std::vector<std::string>& notes) {
  const std::string& name = file.name();
  const bool quoted = !grid.lines().empty() && grid.lines().back().text.starts_with('"');
  std::vector<Line> cells;
  std::set<std::string_view> indices;
  for (const Line& line : grid.lines()) {
    Cells parts = grid.cells(line);
    while (parts.size() > 1 && parts.back().empty()) parts.pop_back();
    if (parts.size() == 1 && !indices.empty() && is_number(parts[0]))
      reject("{}: line {} has an index but no label", name, line.number);
    if (grid.lines().size() == 1) {
      for (const std::string_view part : parts) cells.push_back({line.number, part});
      break;
    }
    const bool after_index = parts.size() == 2 && grid.delimiter() != ' ';
    const bool title = cells.size() < 3 && !std::ranges::any_of(parts, is_number);
    if (parts.size() > 1 && !after_index && !title && grid.delimiter() != ' ') {
      reject(
          "{}: line {} has {} cells, but a label file has one label a line; name one column "
          "\"label\", or if this is the data's own table, use {}",
          name, line.number, parts.size(), option::label_column("NAME"));
    }
    if (after_index && !indices.insert(parts[0]).second) {
      reject(
          "{}: line {} repeats {} in column 1, so that is no index; a label file has one label a "
          "line",
          name, line.number, quote(parts[0]));
    }
    // Blanks may be part of a label, and so separate nothing.
    const std::string_view all(parts.front().begin(), parts.back().end());
    cells.push_back({line.number, grid.delimiter() == ' ' && !quoted ? all : parts.back()});
  }
  if (!indices.empty()) notes.push_back(file.short_name() + ": skipped column 1, an index");
  return cells;
}

/// Of a plain list of labels. `rows` helps to tell a heading from a label.
std::vector<Line> cells_below_headings(const TextGrid& grid, const Bytes& bytes, Index rows,
                                       std::vector<std::string>& notes) {
  std::vector<Line> cells = label_cells(grid, bytes, notes);
  // Labels such as #ff0000 look like comments, but the count shows that they are needed.
  if (std::ssize(cells) < rows) {
    for (const Line& line : grid.marked()) {
      if (const Cells parts = grid.cells(line);
          parts.size() == 1 && parts[0].find(' ') == std::string_view::npos)
        cells.push_back({line.number, parts[0]});
    }
    std::ranges::stable_sort(cells, {}, &Line::number);
  }
  const auto is_heading = [&](Index at) {
    const std::string_view text = cells[at].text;
    const bool surplus = std::ssize(cells) - at > rows;
    const bool unique = std::ranges::count(cells, text, &Line::text) == 1;
    const bool unnamed_index = surplus && std::ssize(grid.lines()) > std::max<Index>(at, 1) &&
                               grid.cells(grid.lines()[at]).front().empty();
    return unnamed_index ||
           (unique && !is_number(text) && !is_missing(text) &&
            (surplus || is_number(cells.back().text) || heading_of(text) == Heading::label));
  };
  Index first = 0;
  for (; first < std::min<Index>(std::ssize(cells), 5) && is_heading(first); ++first) {
    notes.push_back(fmt::format("{}: skipped {} on line {} as a heading", bytes.short_name(),
                                quote(cells[first].text), cells[first].number));
  }
  cells.erase(cells.begin(), cells.begin() + first);
  return cells;
}

/// From the stored bytes, since float64 holds only 53 of their bits.
std::vector<std::string> wide_integer_labels(const Tensor& tensor) {
  constexpr int kSize = 8;
  const Index count = label_count(tensor.shape, tensor.bytes->name());
  const std::string stored = tensor.bytes->text(tensor.offset, count * kSize);
  std::vector<std::string> labels(count);
  for (Index row = 0; row < count; ++row) {
    const std::uint64_t bits =
        (tensor.scalar.big_endian ? big_endian : little_endian)(&stored[row * kSize], kSize);
    labels[row] = tensor.scalar.kind == Scalar::kSigned
                      ? std::to_string(static_cast<std::int64_t>(bits))
                      : std::to_string(bits);
  }
  return labels;
}

}  // namespace

std::string canonical_label(const std::string& label) {
  // Leading zeros and long runs of digits belong to a code, not to a quantity.
  const std::size_t point = label.find('.');
  const std::optional<double> value =
      point == std::string::npos ? std::nullopt : parse_number(label, '.');
  if (!value || *value != std::round(*value)) return composed(label);
  if (std::abs(*value) < 0x1p53) return fmt::format("{:.0f}", *value + 0.0);
  return label.find_first_not_of('0', point + 1) == std::string::npos ? label.substr(0, point)
                                                                      : label;
}

std::vector<std::string> labels_in_tensor(const Tensor& tensor) {
  if (tensor.scalar.is_integer() && tensor.scalar.size == 8) return wide_integer_labels(tensor);
  Matrix values(1, label_count(tensor.shape, tensor.bytes->name()));
  tensor.read(0, values.view());
  std::vector<std::string> labels;
  for (Index row = 0; row < values.cols(); ++row) {
    if (!std::isfinite(values(0, row))) {
      reject("{}: the label of row {} (counted from 0) is not finite", tensor.bytes->name(), row);
    }
    labels.push_back(fmt::format("{}", values(0, row) + 0.0));
  }
  return labels;
}

std::vector<std::string> labels_in_npy(const SharedBytes& bytes) {
  const NpyHeader header = read_npy_header(*bytes);
  const char kind = header.descr.size() > 2 && header.descr.size() < 8 ? header.descr[1] : '?';
  if (kind != 'U' && kind != 'S') return labels_in_tensor(read_npy(bytes));
  const int unit = kind == 'U' ? 4 : 1;
  const Index size = unit * static_cast<Index>(std::strtol(&header.descr[2], nullptr, 10));
  const Index count = label_count(header.shape, bytes->name());
  if (size <= 0 || count > bytes->size() / size)
    reject("{} is truncated or damaged", bytes->name());
  const std::string all = bytes->text(header.data_offset, count * size);
  std::vector<std::string> labels(count);
  const char* utf32 = header.descr[0] == '>' ? "UTF-32BE" : "UTF-32LE";
  for (Index row = 0; row < count; ++row) {
    std::string label = to_utf8(std::string_view(all).substr(row * size, size),
                                kind == 'U' ? utf32 : kUnstatedEncoding, bytes->name());
    std::erase(label, '\0');
    labels[row] = composed(label);
  }
  return labels;
}

Labels labels_in_text(const Bytes& bytes, Index rows) {
  // A line's cell, its index in a set, and its label.
  constexpr double kBytesPerLine = 160;
  const TextGrid grid(read_text(bytes), 0, bytes.name());
  require_text_memory(bytes.name(), kBytesPerLine * static_cast<double>(grid.lines().size()));
  Labels labels;
  std::optional<std::vector<Line>> cells = cells_of_label_column(grid, bytes, labels.notes);
  if (!cells) cells = cells_below_headings(grid, bytes, rows, labels.notes);
  for (const Line& cell : *cells) labels.values.push_back(canonical_label(unescaped(cell.text)));
  return labels;
}

}  // namespace gramscope::detail
