#include "cpu/dot_tile.hpp"

#include <array>
#include <cstring>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/dot_tile.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Floats = hn::Vec<Tag>;

// The sums, a vector of each row of a and one of b must fit in 16 or 32 registers.
constexpr Index kTileRows = HWY_ARCH_X86 && HWY_MAX_BYTES < 64 ? 3 : 6;
constexpr Index kTileCols = 4;
constexpr Index kRunBytes = 4096;
constexpr Index kVectorBytes = hn::MaxLanes(Tag()) * sizeof(float);

#include "cpu/word_products-inl.hpp"

#if HWY_TARGET != HWY_SCALAR
/// Doubles, which travel in the same registers.
struct Float64Words {
  using Wide = hn::Repartition<double, Tag>;
  static HWY_INLINE Floats add_products(Floats a, Floats b, Floats sums) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // As for `Float32Words`.
    asm("vfmadd231pd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    return sums;
#else
    return hn::BitCast(Tag(), hn::MulAdd(hn::BitCast(Wide(), a), hn::BitCast(Wide(), b),
                                         hn::BitCast(Wide(), sums)));
#endif
  }
  static HWY_INLINE double total(Floats sums) {
    return hn::GetLane(hn::SumOfLanes(Wide(), hn::BitCast(Wide(), sums)));
  }
};
#endif

HWY_INLINE Floats load(const char* bytes) {
  Floats vector;
  std::memcpy(&vector.raw, bytes, kVectorBytes);
  // Left alone, GCC loads again for every product, and the load ports become the limit.
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  asm("" : "+v"(vector.raw));
#endif
  return vector;
}

/// Adds the sum of the lanes of each of four vectors to its entry of `out`.
HWY_INLINE void add_lane_sums(const Floats (&sums)[kTileCols], double* out) {
#if HWY_TARGET == HWY_SCALAR
  for (Index col = 0; col < kTileCols; ++col) out[col] += hn::GetLane(sums[col]);
#else
  const Tag tag;
  const hn::Repartition<double, Tag> halves;
  const auto first = hn::BitCast(halves, hn::InterleaveLower(tag, sums[0], sums[1]) +
                                             hn::InterleaveUpper(tag, sums[0], sums[1]));
  const auto second = hn::BitCast(halves, hn::InterleaveLower(tag, sums[2], sums[3]) +
                                              hn::InterleaveUpper(tag, sums[2], sums[3]));
  HWY_ALIGN float fours[hn::MaxLanes(tag)];
  hn::Store(hn::BitCast(tag, hn::InterleaveLower(halves, first, second)) +
                hn::BitCast(tag, hn::InterleaveUpper(halves, first, second)),
            tag, fours);
  const hn::FixedTag<float, kTileCols> four;
  auto total = hn::Load(four, fours);
  for (std::size_t at = kTileCols; at < hn::MaxLanes(tag); at += kTileCols) {
    total = total + hn::Load(four, fours + at);
  }
  hn::Store(total, four, fours);
  const hn::CappedTag<double, kTileCols> wide;
  for (std::size_t col = 0; col < kTileCols; col += hn::Lanes(wide)) {
    const auto widened =
        hn::PromoteTo(wide, hn::Load(hn::Rebind<float, decltype(wide)>(), fours + col));
    hn::StoreU(hn::LoadU(wide, out + col) + widened, wide, out + col);
  }
#endif
}

/// out += a bᵀ over `bytes` of each row, a whole number of vectors. Meanwhile `upcoming`, which the
/// caller needs soon, is fetched into the cache.
template <class Words, Index Rows = kTileRows>
HWY_NOINLINE void add_tile(const char* a, Index a_stride, const char* b, Index b_stride,
                           Index bytes, const char* upcoming, double (&out)[kTileRows][kTileCols]) {
  Floats sums[Rows][kTileCols];
  for (auto& row : sums) {
    for (Floats& sum : row) sum = hn::Zero(Tag());
  }

  for (Index at = 0; at < bytes; at += kVectorBytes) {
    __builtin_prefetch(upcoming + at / 2, 0, 2);
    Floats left[Rows];
    for (Index row = 0; row < Rows; ++row) left[row] = load(a + row * a_stride + at);
    for (Index col = 0; col < kTileCols; ++col) {
      const Floats right = load(b + col * b_stride + at);
      for (Index row = 0; row < Rows; ++row) {
        sums[row][col] = Words::add_products(left[row], right, sums[row][col]);
      }
    }
  }
#pragma GCC unroll 6
  for (Index row = 0; row < Rows; ++row) {
    if constexpr (requires { typename Words::Wide; }) {
#pragma GCC unroll 4
      for (Index col = 0; col < kTileCols; ++col) out[row][col] += Words::total(sums[row][col]);
    } else {
      add_lane_sums(sums[row], out[row]);
    }
  }
}

/// The same for a tile that is short of rows, columns or a last vector: through zero-padded copies.
template <class Words>
HWY_NOINLINE void add_ragged_tile(ConstMatrixView a, ConstMatrixView b, MatrixView out) {
  const Index bytes = a.cols * size_of(a.type);
  const Index padded = round_up(bytes, kVectorBytes);
  HWY_ALIGN char rows[(kTileRows + kTileCols) * kRunBytes];
  const auto pad = [&](ConstMatrixView from, Index height, char* to) {
    for (Index row = 0; row < height; ++row, to += padded) {
      const Index filled = row < from.rows ? bytes : 0;
      if (filled > 0) std::memcpy(to, rows_of(from, row, 1).data, filled);
      std::memset(to + filled, 0, padded - filled);
    }
  };
  pad(a, kTileRows, rows);
  pad(b, kTileCols, rows + kTileRows * padded);
  double tile[kTileRows][kTileCols] = {};
  add_tile<Words>(rows, padded, rows + kTileRows * padded, padded, padded, rows, tile);
  for (Index row = 0; row < a.rows; ++row) {
    for (Index col = 0; col < b.rows; ++col) out.row<double>(row)[col] += tile[row][col];
  }
}

/// One run of the summed index. The rows of a stay in L2, and four rows of b at a time in L1.
/// Entries more than `diagonal` columns right of their row are not needed.
template <class Words>
void add_run(ConstMatrixView a, ConstMatrixView b, Index diagonal, MatrixView out) {
  const Index size = size_of(a.type);
  const Index bytes = a.cols * size;
  const Index whole = bytes / kVectorBytes * kVectorBytes;
  for (Index col = 0; col < b.rows; col += kTileCols) {
    const Index width = std::min(kTileCols, b.rows - col);
    const Index first_row = std::max<Index>(col - diagonal, 0);
    for (Index row = first_row, pass = 0; row < a.rows; row += kTileRows, ++pass) {
      const Index height = std::min(kTileRows, a.rows - row);
      Index done = 0;
      if (a.rows >= kTileRows && b.rows >= kTileCols && whole > 0) {
        // A short tile reaches back over rows that are done, and drops their sums.
        constexpr Index kThird = kTileRows / 3;
        constexpr std::array kTiles{add_tile<Words, kThird>, add_tile<Words, 2 * kThird>,
                                    add_tile<Words>};
        const Index thirds = ceil_div(height, kThird);
        const Index top = row + height - thirds * kThird;
        const Index left = col + width - kTileCols;
        const Index next = std::min(col + kTileCols + pass / 2 % kTileCols, b.rows - 1);
        double tile[kTileRows][kTileCols] = {};
        kTiles[thirds - 1](
            static_cast<const char*>(rows_of(a, top, 1).data), a.stride * size,
            static_cast<const char*>(rows_of(b, left, 1).data), b.stride * size, whole,
            static_cast<const char*>(rows_of(b, next, 1).data) + pass % 2 * whole / 2, tile);
        for (Index i = row; i < row + height; ++i) {
          for (Index j = col; j < col + width; ++j)
            out.row<double>(i)[j] += tile[i - top][j - left];
        }
        done = whole / size;
      }
      if (done < a.cols) {
        add_ragged_tile<Words>(a.block(row, done, height, a.cols - done),
                               b.block(col, done, width, a.cols - done),
                               out.block(row, col, height, width));
      }
    }
  }
}

void add_block(ConstMatrixView a, ConstMatrixView b, Index diagonal, MatrixView out) {
  auto* add = &add_run<Float32Words>;
  if (a.type == ElementType::bfloat16) {
    add = &add_run<WidenedPairs>;
    if (has_native_pairs()) add = &add_run<NativePairs>;
  }
  if (a.type == ElementType::float64) {
#if HWY_TARGET == HWY_SCALAR
    for (Index row = 0; row < a.rows; ++row) {
      const double* left = a.row<double>(row);
      for (Index col = 0; col < std::min(b.rows, row + diagonal + 1); ++col)
        out.row<double>(row)[col] +=
            std::inner_product(left, left + a.cols, b.row<double>(col), 0.0);
    }
    return;
#else
    add = &add_run<Float64Words>;
#endif
  }
  const Index run = kRunBytes / size_of(a.type);
  for (Index first = 0; first < a.cols; first += run) {
    const Index count = std::min(run, a.cols - first);
    add(cols_of(a, first, count), cols_of(b, first, count), diagonal, out);
  }
}

}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(add_block);

void add_dot_products(ConstMatrixView a, ConstMatrixView b, bool lower, MatrixView out) {
  HWY_DYNAMIC_DISPATCH(add_block)(a, b, lower ? 0 : b.rows, out);
}

}  // namespace gramscope::detail
#endif
