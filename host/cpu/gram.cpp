// Matrix products. Float64 goes to the BLAS. Float32 and bfloat16 use the register tile below,
// which needs no packing because both operands run along the summed index, and which adds to the
// float64 result every 4 KiB of a row, before rounding errors can grow.
#include <omp.h>

#include <cstring>

#include "cpu/backend.hpp"
#include "cpu/lapack.hpp"
#include "cpu/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gram.cpp"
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

struct Float32Lanes {
  static HWY_INLINE Floats add_products(Floats a, Floats b, Floats sum) {
    return hn::MulAdd(a, b, sum);
  }
};

/// Each lane holds two bfloat16 values.
struct WidenedPairs {
  static HWY_INLINE Floats low(Floats pairs) {
    return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::BitCast(hn::RebindToUnsigned<Tag>(), pairs)));
  }
  static HWY_INLINE Floats high(Floats pairs) {
    return hn::And(pairs, hn::BitCast(Tag(), hn::Set(hn::RebindToUnsigned<Tag>(), 0xFFFF0000U)));
  }
  static HWY_INLINE Floats add_products(Floats a, Floats b, Floats sum) {
    return hn::MulAdd(low(a), low(b), hn::MulAdd(high(a), high(b), sum));
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// The same in one instruction, which Highway 1.0 does not offer.
struct NativePairs {
  static HWY_INLINE Floats add_products(Floats a, Floats b, Floats sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
bool has_native_pairs() { return __builtin_cpu_supports("avx512bf16") != 0; }
#else
using NativePairs = WidenedPairs;
bool has_native_pairs() { return false; }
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
template <class Lanes>
HWY_INLINE void add_tile(const char* a, Index a_stride, const char* b, Index b_stride, Index bytes,
                         const char* upcoming, double* out, Index out_stride) {
  Floats sums[kTileRows][kTileCols];
  for (auto& row : sums) {
    for (Floats& sum : row) sum = hn::Zero(Tag());
  }
  // A large result lies in main memory, and arrives while the sums are made.
  for (Index row = 0; row < kTileRows; ++row)
    __builtin_prefetch(out + row * out_stride + kTileCols - 1, 1);
  for (Index at = 0; at < bytes; at += kVectorBytes) {
    __builtin_prefetch(upcoming + at / 2, 0, 2);
    Floats left[kTileRows];
    for (Index row = 0; row < kTileRows; ++row) left[row] = load(a + row * a_stride + at);
    for (Index col = 0; col < kTileCols; ++col) {
      const Floats right = load(b + col * b_stride + at);
      for (Index row = 0; row < kTileRows; ++row) {
        sums[row][col] = Lanes::add_products(left[row], right, sums[row][col]);
      }
    }
  }
#pragma GCC unroll 6
  for (Index row = 0; row < kTileRows; ++row) add_lane_sums(sums[row], out + row * out_stride);
}

/// The same for a tile that is short of rows, columns or a last vector: through zero-padded copies.
template <class Lanes>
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
  double tile[kTileRows * kTileCols] = {};
  add_tile<Lanes>(rows, padded, rows + kTileRows * padded, padded, padded, rows, tile, kTileCols);
  for (Index row = 0; row < a.rows; ++row) {
    for (Index col = 0; col < b.rows; ++col)
      out.row<double>(row)[col] += tile[row * kTileCols + col];
  }
}

/// One run of the summed index. The rows of a stay in L2, and four rows of b at a time in L1.
/// Entries more than `diagonal` columns right of their row are not needed.
template <class Lanes>
void add_run(ConstMatrixView a, ConstMatrixView b, Index diagonal, MatrixView out) {
  const Index size = size_of(a.type);
  const Index bytes = a.cols * size;
  const Index whole = bytes / kVectorBytes * kVectorBytes;
  for (Index col = 0; col < b.rows; col += kTileCols) {
    const Index width = std::min(kTileCols, b.rows - col);
    const Index first_row = std::max<Index>(col - diagonal, 0) / kTileRows * kTileRows;
    for (Index row = first_row, turn = 0; row < a.rows; row += kTileRows, ++turn) {
      const Index height = std::min(kTileRows, a.rows - row);
      Index done = 0;
      if (height == kTileRows && width == kTileCols && whole > 0) {
        const Index next = std::min(col + kTileCols + turn / 2 % kTileCols, b.rows - 1);
        add_tile<Lanes>(static_cast<const char*>(rows_of(a, row, 1).data), a.stride * size,
                        static_cast<const char*>(rows_of(b, col, 1).data), b.stride * size, whole,
                        static_cast<const char*>(rows_of(b, next, 1).data) + turn % 2 * whole / 2,
                        out.row<double>(row) + col, out.stride);
        done = whole / size;
      }
      if (done < a.cols) {
        add_ragged_tile<Lanes>(a.block(row, done, height, a.cols - done),
                               b.block(col, done, width, a.cols - done),
                               out.block(row, col, height, width));
      }
    }
  }
}

void add_block(ConstMatrixView a, ConstMatrixView b, Index diagonal, MatrixView out) {
  auto* add = &add_run<Float32Lanes>;
  if (a.type == ElementType::bfloat16) {
    add = &add_run<WidenedPairs>;
    if (has_native_pairs()) add = &add_run<NativePairs>;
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
HWY_EXPORT(has_native_pairs);

namespace {

constexpr Index kBlockRows = 48;

/// out += a bᵀ, with blocks of `out` shared among the threads, the largest first.
void add_by_blocks(ConstMatrixView a, ConstMatrixView b, bool lower, MatrixView out) {
  const Index down = ceil_div(a.rows, kBlockRows);
  const Index wanted_across = ceil_div(Index{8} * omp_get_max_threads(), down);
  const Index block_cols = round_up(ceil_div(b.rows, wanted_across), kBlockRows);
  const Index across = ceil_div(b.rows, block_cols);
#pragma omp parallel for schedule(dynamic) if (a.rows * b.rows * a.cols >= 32 * kParallelElements)
  for (Index block = 0; block < down * across; ++block) {
    const Index row = (down - 1 - block / across) * kBlockRows;
    const Index col = block % across * block_cols;
    const Index height = std::min(kBlockRows, a.rows - row);
    const Index width = std::min(block_cols, (lower ? row + height : b.rows) - col);
    if (width <= 0) continue;
    HWY_DYNAMIC_DISPATCH(add_block)
    (rows_of(a, row, height), rows_of(b, col, width), lower ? row - col : b.rows,
     out.block(row, col, height, width));
  }
}

/// A small result has too few blocks, so threads take slices of the summed index instead.
void add_by_slices(Backend& backend, ConstMatrixView a, ConstMatrixView b, bool lower,
                   MatrixView out) {
  const Index slice = round_up(ceil_div(a.cols, Index{4} * omp_get_max_threads()), 1024);
  const Array parts = Array::zeros(backend, ceil_div(a.cols, slice) * a.rows, b.rows);
  for_each_strip(a.rows, a.cols, slice, [&](Index first, Index count) {
    HWY_DYNAMIC_DISPATCH(add_block)
    (cols_of(a, first, count), cols_of(b, first, count), lower ? 0 : b.rows,
     rows_of(parts, first / slice * a.rows, a.rows));
  });
  for (Index row = 0; row < parts.rows; row += a.rows) {
    backend.combine(1, rows_of(parts, row, a.rows), 1, out);
  }
}

}  // namespace

bool CpuBackend::has_bfloat16_products() const { return HWY_DYNAMIC_DISPATCH(has_native_pairs)(); }

void CpuBackend::product(ConstMatrixView a, ConstMatrixView b, Product form, MatrixView out) {
  const double keep = form.accumulate ? 1 : 0;
  if (form.batch > 1) {
    const Index height = a.rows / form.batch;
    const Index width = b.rows / form.batch;
    // Only our own tile is sure to be safe on several threads at once.
    const bool own = a.type != ElementType::float64;
    if (own && !form.accumulate) zero(out);
#pragma omp parallel for schedule(dynamic) if (own)
    for (Index item = 0; item < form.batch; ++item) {
      const ConstMatrixView left = rows_of(a, item * height, height);
      const ConstMatrixView right = rows_of(b, item * width, width);
      const MatrixView part = rows_of(out, item * height, height);
      if (own) {
        HWY_DYNAMIC_DISPATCH(add_block)(left, right, form.lower ? 0 : width, part);
      } else {
        product(left, right, {form.lower, form.accumulate}, part);
      }
    }
  } else if (a.type == ElementType::float64 && form.lower) {
    // Row-major lower is column-major upper.
    dsyrk_("U", "T", blas_int(a.rows), blas_int(a.cols), 1, a.row<double>(0), blas_int(a.stride),
           keep, out.row<double>(0), blas_int(out.stride));
  } else if (a.type == ElementType::float64) {
    gemm(1, a, Transpose::no, b, Transpose::yes, keep, out);
  } else {
    if (!form.accumulate) zero(out);
    if (std::max(a.rows, b.rows) <= 2 * kBlockRows) {
      add_by_slices(*this, a, b, form.lower, out);
    } else {
      add_by_blocks(a, b, form.lower, out);
    }
  }
}

void CpuBackend::gemm(double scale, ConstMatrixView a, Transpose op_a, ConstMatrixView b,
                      Transpose op_b, double keep, MatrixView c) {
  // Column-major code sees every matrix transposed, so it is asked for cᵀ = op(b)ᵀ op(a)ᵀ.
  dgemm_(op_b == Transpose::yes ? "T" : "N", op_a == Transpose::yes ? "T" : "N", blas_int(c.cols),
         blas_int(c.rows), blas_int(op_a == Transpose::yes ? a.rows : a.cols), scale,
         b.row<double>(0), blas_int(b.stride), a.row<double>(0), blas_int(a.stride), keep,
         c.row<double>(0), blas_int(c.stride));
}

}  // namespace gramscope::detail
#endif
