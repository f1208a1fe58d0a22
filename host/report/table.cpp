#include "report/table.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace gramscope::detail {

std::string text_of(Table table) {
  if (!std::ranges::all_of(table.columns, &std::string::empty))
    table.rows.insert(table.rows.begin(), table.columns);
  std::vector<std::size_t> widths(table.columns.size());
  for (std::vector<std::string>& row : table.rows) {
    for (std::size_t col = 0; col < row.size(); ++col) {
      row[col] = escape_controls(row[col]);
      // Bytes that continue a UTF-8 character take no place.
      const auto characters =
          std::ranges::count_if(row[col], [](char c) { return (c & 0xC0) != 0x80; });
      widths[col] = std::max(widths[col], static_cast<std::size_t>(characters));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : table.rows) {
    std::string line;
    for (std::size_t col = 0; col < row.size(); ++col) {
      line += table.holds_text(col) ? fmt::format("  {:<{}}", row[col], widths[col])
                                    : fmt::format("  {:>{}}", row[col], widths[col]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace gramscope::detail
