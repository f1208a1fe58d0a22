#include "cpu/thin_product.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/thin_product.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

void add_thin(Index rows, Index depth, Strided a, const double* b, double* c, Index c_stride,
              const double* upcoming) {
  const hn::CappedTag<double, 8> tag;
  using Doubles = hn::Vec<decltype(tag)>;
  constexpr Index kLanes = hn::MaxLanes(tag);
  // The sums and their operands must fit in 16 or 32 registers.
  constexpr Index kVectors = kLanes == 8 ? 4 : 2;
  for (Index row = 0; row < rows; row += kThinRows) {
    for (Index col = 0; col < Band::kWidth; col += kVectors * kLanes) {
      double* out = c + row * c_stride + col;
      Doubles sums[kThinRows][kVectors];
#pragma GCC unroll 6
      for (Index i = 0; i < kThinRows; ++i) {
#pragma GCC unroll 4
        for (Index j = 0; j < kVectors; ++j)
          sums[i][j] = hn::LoadU(tag, out + i * c_stride + j * kLanes);
      }
      const double* left = a.data + row * a.row_stride;
      const double* fetched = upcoming + row / kThinRows * depth * 4;
      for (Index pair = 0; pair < depth; pair += 2) {
        __builtin_prefetch(fetched + 4 * pair, 0, 2);
#pragma GCC unroll 2
        for (Index k = pair; k < pair + 2; ++k, left += a.col_stride) {
          Doubles right[kVectors];
#pragma GCC unroll 4
          for (Index j = 0; j < kVectors; ++j)
            right[j] = hn::LoadU(tag, b + k * Band::kWidth + col + j * kLanes);
#pragma GCC unroll 6
          for (Index i = 0; i < kThinRows; ++i) {
            const Doubles factor = hn::Set(tag, left[i * a.row_stride]);
#pragma GCC unroll 4
            for (Index j = 0; j < kVectors; ++j)
              sums[i][j] = hn::MulAdd(factor, right[j], sums[i][j]);
          }
        }
      }
#pragma GCC unroll 6
      for (Index i = 0; i < kThinRows; ++i) {
#pragma GCC unroll 4
        for (Index j = 0; j < kVectors; ++j)
          hn::StoreU(sums[i][j], tag, out + i * c_stride + j * kLanes);
      }
    }
  }
}

}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(add_thin);

void add_thin_product(Index rows, Index depth, Strided a, const double* b, double* c,
                      Index c_stride, const double* upcoming) {
  HWY_DYNAMIC_DISPATCH(add_thin)(rows, depth, a, b, c, c_stride, upcoming);
}

}  // namespace gramscope::detail
#endif
