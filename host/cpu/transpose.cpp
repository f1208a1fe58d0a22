#include <cstring>

#include "cpu/backend.hpp"
#include "cpu/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/transpose.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

#include "cpu/transpose-inl.hpp"

/// Through a small square: with a stride that is a power of two, a column shares one cache set.
template <class T>
void transpose_as(ConstMatrixView from, MatrixView to) {
  const hn::ScalableTag<T> tag;
  constexpr Index kLanes = hn::MaxLanes(tag);
  constexpr Index kLine = 64 / sizeof(T);
  constexpr Index kEdge = 4 * kLine;
  constexpr Index kAtOnce = 16 / sizeof(T);
  HWY_ALIGN T square[kEdge][kEdge];
  const Index height = to.rows / kLine * kLine;
  for (Index first = 0; first < to.cols; first += kEdge) {
    const Index width = std::min(kEdge, to.cols - first) / kLine * kLine;
    for (Index row = 0; row < width; ++row) {
      const T* in = from.row<T>(first + row);
      const T* upcoming = from.row<T>(std::min(first + row + 6, from.rows - 1));
      for (Index col = 0; col < height; col += kLine) __builtin_prefetch(upcoming + col);
      for (Index col = 0; col < height; col += kLanes)
        hn::Store(hn::LoadU(tag, in + col), tag, square[row] + col);
    }
    for (Index row = 0; row < height; row += kAtOnce) {
      for (Index col = 0; col < width; col += kLanes) {
        transpose_block(tag, reinterpret_cast<const char*>(square[col] + row), sizeof square[0],
                        [&](Index at, auto lanes) HWY_ATTR {
                          T* out = to.row<T>(row + at) + first + col;
                          hn::StoreU(lanes, tag, out);
                          __builtin_prefetch(out + kAtOnce * to.stride, 1);
                        });
      }
    }
  }
  for (Index row = 0; row < to.rows; ++row) {
    for (Index col = row < height ? to.cols / kLine * kLine : 0; col < to.cols; ++col)
      to.row<T>(row)[col] = from.row<T>(col)[row];
  }
}

/// `to` has at most 256 bytes' worth of rows.
void transpose_band(ConstMatrixView from, MatrixView to) {
  with_wide_type(to.type, [&]<class T>(T) { transpose_as<T>(from, to); });
}

}  // namespace
}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(transpose_band);

void CpuBackend::transpose(ConstMatrixView from, MatrixView to) {
  for_each_tile(to.rows, to.cols, 256 / size_of(to.type), 1024,
                [&](Index row, Index col, Index height, Index width) {
                  HWY_DYNAMIC_DISPATCH(transpose_band)
                  (from.block(col, row, width, height), to.block(row, col, height, width));
                });
}

}  // namespace gramscope::detail
#endif
