#include "io/text/counters.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace gramscope::detail {
namespace {

/// The share of the rows after the first whose difference from the row before passes the test.
template <class Test>
double share_of_differences(NumberColumn column, const Test& test) {
  Index passed = 0;
  for (Index row = 1; row < column.size(); ++row) passed += test(column[row] - column[row - 1]);
  return static_cast<double>(passed) / static_cast<double>(std::max<Index>(column.size() - 1, 1));
}

/// Within `tolerance` of the distance.
bool is_evenly_spaced(NumberColumn column, double tolerance) {
  constexpr Index kFewestRows = 4;
  if (column.size() < kFewestRows) return false;
  const double distance = column[1] - column[0];
  return distance > 0 && share_of_differences(column, [&](double difference) {
                           return std::abs(difference - distance) <= tolerance * distance;
                         }) == 1;
}

bool is_distinct(NumberColumn column) {
  if (column.rises_strictly()) return true;
  std::vector<double> sorted(column.size());
  for (Index row = 0; row < column.size(); ++row) sorted[row] = column[row];
  std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted) == sorted.end();
}

/// It goes one way, except where a resumed run goes back or a second run starts. Measurements turn
/// round at every other row.
bool advances(NumberColumn column) {
  constexpr Index kFewestRows = 3;
  constexpr Index kFewestRowsToTurn = 12;
  const double up = share_of_differences(column, [](double difference) { return difference > 0; });
  const double down =
      share_of_differences(column, [](double difference) { return difference < 0; });
  if (column.size() < kFewestRows || up + down == 0) return false;
  const double turns = std::min(up, down) / (up + down);
  return turns <= (column.size() < kFewestRowsToTurn ? 0 : 0.2);
}

}  // namespace

bool NumberColumn::is_whole() const {
  return std::ranges::all_of(std::views::iota(Index{0}, size()), [this](Index row) {
    return (*this)[row] == std::round((*this)[row]);
  });
}

bool NumberColumn::rises_strictly() const {
  return share_of_differences(*this, [](double difference) { return difference > 0; }) == 1;
}

bool counts_as_named(NumberColumn column, Heading heading) {
  switch (heading) {
    case Heading::step:
    case Heading::epoch:
    case Heading::time:
      return advances(column);
    case Heading::identifier:
      return column.is_whole();
    case Heading::unnamed: {
      // An index stays distinct when rows are filtered or shuffled, and starts again where tables
      // are joined. One of times is evenly spaced, up to its printed digits.
      const auto counts_on = [](double difference) { return difference == 1; };
      if (!column.is_whole()) return is_evenly_spaced(column, 0.02);
      return share_of_differences(column, counts_on) > 0.5 || is_distinct(column);
    }
    default:
      return false;
  }
}

bool counts_evenly(NumberColumn column) {
  return (column.is_whole() && is_evenly_spaced(column, 0)) || numbers_the_rows(column);
}

bool numbers_the_rows(NumberColumn column) {
  constexpr Index kFewestRows = 8;
  const Index rows = column.size();
  if (rows < kFewestRows) return false;
  std::vector<bool> seen(rows + 1);
  for (Index row = 0; row < rows; ++row) {
    const double value = column[row];
    if (value < 0 || value > static_cast<double>(rows) || value != std::round(value)) return false;
    if (seen[static_cast<Index>(value)]) return false;
    seen[static_cast<Index>(value)] = true;
  }
  return !seen.front() || !seen.back();
}

}  // namespace gramscope::detail
