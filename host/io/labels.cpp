#include "io/labels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "core/options.hpp"
#include "core/text.hpp"
#include "io/arrays/npy.hpp"
#include "io/text/encoding.hpp"
#include "io/text/grid.hpp"
#include "io/text/number.hpp"

namespace gramscope::detail {
namespace {

Index label_count(const Shape& shape, const std::string& name) {
  if (std::ranges::count_if(shape, [](Index extent) { return extent != 1; }) > 1) {
    reject("{} has the shape {}, but labels are one value for each row", name, format_shape(shape));
  }
  return element_count(shape, name);
}

/// The cells of a file with one label a line, perhaps after an index, or with all on one line.
std::vector<Line> label_cells(const TextGrid& grid, const std::string& name,
                              std::vector<std::string>& notes) {
  std::vector<Line> cells;
  std::set<std::string_view> indices;
  for (const Line& line : grid.lines()) {
    Cells parts = grid.cells(line);
    while (parts.size() > 1 && parts.back().empty()) parts.pop_back();
    if (grid.lines().size() == 1) {
      for (const std::string_view part : parts) cells.push_back({line.number, part});
      break;
    }
    const bool after_index = parts.size() == 2 && grid.delimiter() != ' ';
    const bool title = cells.size() < 3 && !std::ranges::any_of(parts, is_number);
    if (parts.size() > 1 && !after_index && !title && grid.delimiter() != ' ') {
      reject(
          "{}: line {} has {} cells, but a label file has one label a line; for a table, use "
          "{}",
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
    cells.push_back(
        {line.number, grid.delimiter() == ' ' && !grid.lines().back().text.starts_with('"')
                          ? all
                          : parts.back()});
  }
  if (!indices.empty()) notes.push_back(name + ": skipped column 1, an index");
  return cells;
}

}  // namespace

std::string canonical_label(std::string label) {
  // Leading zeros and long runs of digits belong to a code, not to a quantity.
  if (label.find('.') == std::string::npos) return label;
  const double value = parse_number(label, '.').value_or(0.5);
  return value == std::round(value) && std::abs(value) < 1e15 ? fmt::format("{:.0f}", value + 0.0)
                                                              : label;
}

bool is_label_heading(std::string_view name) {
  constexpr std::array<std::string_view, 7> kHeadings{"label",  "labels",   "class",  "classes",
                                                      "target", "category", "species"};
  return std::ranges::count(kHeadings, lowercase(name)) > 0;
}

std::vector<std::string> labels_in_tensor(const Tensor& tensor) {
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
  for (Index row = 0; row < count; ++row) {
    labels[row] = all.substr(row * size, size);
    if (kind == 'U')
      labels[row] = to_utf8(labels[row], header.descr[0] == '>' ? "UTF-32BE" : "UTF-32LE");
    std::erase(labels[row], '\0');
  }
  return labels;
}

Labels labels_in_text(const Bytes& bytes, Index rows) {
  const TextGrid grid(read_text(bytes), 0);
  Labels labels;
  std::vector<Line> cells = label_cells(grid, bytes.name(), labels.notes);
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
    return unnamed_index || (unique && !is_number(text) && !is_missing(text) &&
                             (surplus || is_number(cells.back().text) || is_label_heading(text)));
  };
  Index first = 0;
  for (; first < std::min<Index>(std::ssize(cells), 5) && is_heading(first); ++first) {
    labels.notes.push_back(fmt::format("{}: skipped {} on line {} as a heading", bytes.name(),
                                       quote(cells[first].text), cells[first].number));
  }
  for (; first < std::ssize(cells); ++first) {
    labels.values.push_back(canonical_label(unescaped(cells[first].text)));
  }
  return labels;
}

}  // namespace gramscope::detail
