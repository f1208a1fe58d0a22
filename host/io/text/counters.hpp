// Columns of numbers that count a table's rows or steps, and so are no data.
#pragma once

#include <vector>

#include "gramscope/matrix.hpp"
#include "io/text/headings.hpp"

namespace gramscope::detail {

/// One column of a matrix.
struct NumberColumn {
  const Matrix& values;
  Index col;

  Index size() const { return values.rows(); }
  double operator[](Index row) const { return values(row, col); }
  bool is_whole() const;
  bool rises_strictly() const;
};

/// Whether the values bear out a heading that suggests an index, a step or a time.
bool counts_as_named(NumberColumn column, Heading heading);

/// Whether the values alone show a count: whole numbers at even distances, or the rows' numbers in
/// any order.
bool counts_evenly(NumberColumn column);

/// Whether they are the rows' numbers from 0 or 1, in any order, and too many to be so by chance.
bool numbers_the_rows(NumberColumn column);

}  // namespace gramscope::detail
