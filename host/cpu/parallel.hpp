#pragma once

#include <omp.h>

#include <algorithm>

#include "backend/array.hpp"

namespace gramscope::detail {

/// Below this many elements, waking threads costs more than it saves.
inline constexpr Index kParallelElements = Index{1} << 15;

/// Columns in a strip whose running sums should stay in L1.
inline constexpr Index kStrip = 512;

/// Small problems are thousands of tiny BLAS calls. Threads gain nothing there, and lose a time
/// slice at each call where another process wants the cores.
class SerialIf {
 public:
  explicit SerialIf(bool serial) : before_(omp_get_max_threads()) {
    if (serial) omp_set_num_threads(1);
  }
  SerialIf(const SerialIf&) = delete;
  SerialIf& operator=(const SerialIf&) = delete;
  ~SerialIf() { omp_set_num_threads(before_); }

 private:
  int before_;
};

/// Calls body(row, col, height, width) for each tile of a matrix, on all threads. The schedule is
/// dynamic because reader threads share the cores. `body` must not throw.
template <class Body>
void for_each_tile(Index rows, Index cols, Index tile_rows, Index tile_cols, const Body& body) {
  if (rows == 0 || cols == 0) return;
  const Index across = ceil_div(cols, tile_cols);
  const Index tiles = ceil_div(rows, tile_rows) * across;
  const auto visit = [&](Index tile) {
    const Index row = tile / across * tile_rows;
    const Index col = tile % across * tile_cols;
    body(row, col, std::min(tile_rows, rows - row), std::min(tile_cols, cols - col));
  };
  // Not an `if` clause: even a team of one costs a system call.
  if (tiles == 1 || rows * cols < kParallelElements || omp_get_max_threads() == 1) {
    for (Index tile = 0; tile < tiles; ++tile) visit(tile);
    return;
  }
#pragma omp parallel for schedule(dynamic)
  for (Index tile = 0; tile < tiles; ++tile) visit(tile);
}

/// Calls body(col, width) for strips of whole columns.
template <class Body>
void for_each_strip(Index rows, Index cols, Index strip, const Body& body) {
  for_each_tile(rows, cols, rows, strip,
                [&](Index, Index col, Index, Index width) { body(col, width); });
}

/// Calls body(row, height) for bands of whole rows.
template <class Body>
void for_each_band(Index rows, Index cols, Index band, const Body& body) {
  for_each_tile(rows, cols, band, cols,
                [&](Index row, Index, Index height, Index) { body(row, height); });
}

/// As `for_each_tile`, with tiles of a few long runs, for work that treats all entries alike.
template <class Body>
void for_each_run(Index rows, Index cols, const Body& body) {
  const Index width = std::clamp<Index>(cols, 1, kParallelElements);
  for_each_tile(rows, cols, kParallelElements / width, width, body);
}

}  // namespace gramscope::detail
