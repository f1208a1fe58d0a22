// Philox4x32-10 and Box–Muller as cuRAND lays them out, with one column in each SIMD lane.
#include "cpu/noise.hpp"

#include <numbers>

#include "cpu/backend.hpp"
#include "cpu/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/noise.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using WordTag = hn::ScalableTag<std::uint32_t>;
using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::ScalableTag<std::int32_t>;
using Words = hn::Vec<WordTag>;
using Floats = hn::Vec<FloatTag>;

constexpr Index kLanes = hn::MaxLanes(WordTag());

/// Counters of which only the even lanes count, since wide products take only those. Moving every
/// word to its own lane in each round would double the work.
struct EvenCounters {
  Words w0, w1, w2, w3;

  static HWY_INLINE void multiply_wide(Words value, std::uint32_t factor, Words& high, Words& low) {
    const auto product = hn::MulEven(value, hn::Set(WordTag(), factor));
#if HWY_TARGET == HWY_SCALAR
    high = hn::Set(WordTag(), static_cast<std::uint32_t>(hn::GetLane(product) >> 32U));
    low = hn::Set(WordTag(), static_cast<std::uint32_t>(hn::GetLane(product)));
#else
    low = hn::BitCast(WordTag(), product);
    high = hn::DupOdd(low);
#endif
  }

  HWY_INLINE void round(Words key0, Words key1) {
    Words high0, low0, high2, low2;
    multiply_wide(w0, 0xD2511F53U, high0, low0);
    multiply_wide(w2, 0xCD9E8D57U, high2, low2);
    w0 = hn::Xor(high2, hn::Xor(w1, key0));
    w2 = hn::Xor(high0, hn::Xor(w3, key1));
    w1 = low2;
    w3 = low0;
  }
};

void philox_words(const NoiseBlock& block, Index cols, std::uint32_t* HWY_RESTRICT words) {
  constexpr int kRounds = 10;
  const WordTag tag;
  const std::uint64_t draw = philox_offset(block) / kNormalsPerDraw;
  const auto first_col = static_cast<std::uint64_t>(block.first_col);
  Words keys[kRounds][2];
  for (std::uint32_t round = 0; round < kRounds; ++round) {
    keys[round][0] = hn::Set(tag, static_cast<std::uint32_t>(block.seed) + round * 0x9E3779B9U);
    keys[round][1] =
        hn::Set(tag, static_cast<std::uint32_t>(block.seed >> 32U) + round * 0xBB67AE85U);
  }
  const Words first_low = hn::Set(tag, static_cast<std::uint32_t>(first_col));
  const auto counters_at = [&](Index col) HWY_ATTR {
    const Words low = first_low + hn::Set(tag, static_cast<std::uint32_t>(col)) + hn::Iota(tag, 0);
    // A true mask is −1, so this adds the carry of lanes whose low word wrapped.
    return EvenCounters{hn::Set(tag, static_cast<std::uint32_t>(draw)),
                        hn::Set(tag, static_cast<std::uint32_t>(draw >> 32U)), low,
                        hn::Set(tag, static_cast<std::uint32_t>(first_col >> 32U)) -
                            hn::VecFromMask(tag, low < first_low)};
  };
  for (Index col = 0; col < cols; col += kLanes) {
    EvenCounters even = counters_at(col);
    EvenCounters odd = counters_at(col + 1);
#pragma GCC unroll 10
    for (const auto& key : keys) {
      even.round(key[0], key[1]);
      odd.round(key[0], key[1]);
    }
    const auto store = [&](Index row, Words evens, [[maybe_unused]] Words odds) HWY_ATTR {
#if HWY_TARGET != HWY_SCALAR
      evens = hn::OddEven(hn::DupEven(odds), evens);
#endif
      hn::StoreU(evens, tag, words + row * kNoiseStrip + col);
    };
    store(0, even.w0, odd.w0);
    store(1, even.w1, odd.w1);
    store(2, even.w2, odd.w2);
    store(3, even.w3, odd.w3);
  }
}

HWY_INLINE Floats signed_to_float(Words words) {
  return hn::ConvertTo(FloatTag(), hn::BitCast(IntTag(), words));
}

/// √(−2 ln u) for u = word · 2⁻³² + 2⁻³³, with the word rounded to float once, as cuRAND does.
HWY_INLINE Floats radius_of(Words word) {
  const FloatTag tag;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const Floats value = hn::ConvertTo(tag, word);
#else
  const Floats value = hn::MulAdd(signed_to_float(hn::ShiftRight<16>(word)), hn::Set(tag, 0x1p16F),
                                  signed_to_float(hn::And(word, hn::Set(WordTag(), 0xFFFFU))));
#endif
  const Floats uniform = hn::MulAdd(value, hn::Set(tag, 0x1p-32F), hn::Set(tag, 0x1p-33F));
  // u = 2ᵉ (1 + f) with 1 + f between √½ and √2. The series is a minimax fit of (−2 ln(1 + f) +
  // 2f)/f², which leaves 3e-8 of the logarithm, and needs no division.
  const auto bits = hn::BitCast(IntTag(), uniform);
  const auto exponent = hn::ShiftRight<23>(bits - hn::Set(IntTag(), 0x3F3504F3));
  const Floats f = hn::BitCast(tag, bits - hn::ShiftLeft<23>(exponent)) - hn::Set(tag, 1.0F);
  Floats series = hn::Set(tag, -0.179587407F);
#pragma GCC unroll 8
  for (const float term : {0.288538755F, -0.297675215F, 0.331035685F, -0.399269399F, 0.500051674F,
                           -0.666678669F, 0.999999662F, -2.0F}) {
    series = hn::MulAdd(series, f, hn::Set(tag, term));
  }
  return hn::Sqrt(hn::MulAdd(hn::ConvertTo(tag, exponent),
                             hn::Set(tag, -2 * std::numbers::ln2_v<float>), series * f));
}

/// Stores radius · (sin, cos) of word · 2⁻³² turns. The top two bits give the nearest quarter turn
/// exactly, and Taylor series cover the ±π/4 that is left to 3e-8.
HWY_INLINE void store_pair(Floats radius, Words word, float* sines, float* cosines) {
  const FloatTag tag;
  const WordTag bits;
  const Words quarter = hn::And(word + hn::Set(bits, 1U << 29U), hn::Set(bits, 3U << 30U));
  const Floats x =
      signed_to_float(word - quarter) * hn::Set(tag, std::numbers::pi_v<float> * 0x1p-31F);
  const Floats square = x * x;
  Floats sine = hn::Set(tag, 1.0F / 362880);
  for (const float term : {-1.0F / 5040, 1.0F / 120, -1.0F / 6, 1.0F}) {
    sine = hn::MulAdd(sine, square, hn::Set(tag, term));
  }
  sine = sine * x;
  Floats cosine = hn::Set(tag, 1.0F / 40320);
  for (const float term : {-1.0F / 720, 1.0F / 24, -0.5F, 1.0F}) {
    cosine = hn::MulAdd(cosine, square, hn::Set(tag, term));
  }
  const auto odd_quarter = hn::RebindMask(tag, hn::TestBit(quarter, hn::Set(bits, 1U << 30U)));
  const Floats flipped = hn::Xor(radius, hn::And(hn::BitCast(tag, quarter), hn::SignBit(tag)));
  hn::StoreU(flipped * hn::IfThenElse(odd_quarter, cosine, sine), tag, sines);
  hn::StoreU(flipped * hn::IfThenElse(odd_quarter, hn::Neg(sine), cosine), tag, cosines);
}

/// Writes whole vectors, in rows `stride` apart.
void draw_normals(const NoiseBlock& block, Index cols, float* normals, Index stride = kNoiseStrip) {
  const WordTag tag;
  HWY_ALIGN std::uint32_t words[kNormalsPerDraw * kNoiseStrip];
  HWY_NAMESPACE::philox_words(block, cols, words);
  // Short loops, whose turns the processor can overlap.
  for (const Index row : {0, 2}) {
    std::uint32_t* pair = words + row * kNoiseStrip;
    for (Index col = 0; col < cols; col += kLanes) {
      hn::Store(hn::BitCast(tag, radius_of(hn::Load(tag, pair + col))), tag, pair + col);
    }
    for (Index col = 0; col < cols; col += kLanes) {
      store_pair(hn::BitCast(FloatTag(), hn::Load(tag, pair + col)),
                 hn::Load(tag, pair + kNoiseStrip + col), normals + row * stride + col,
                 normals + (row + 1) * stride + col);
    }
  }
}

void draw_noise(const NoiseBlock& block, Index cols, float* values) {
  const auto for_each_place = [cols](const auto& body) {
    for (Index row = 0; row < kNormalsPerDraw; ++row) {
      for (Index col = 0; col < cols; ++col) body(row * kNoiseStrip + col);
    }
  };
  if (block.law == NoiseLaw::uniform || block.law == NoiseLaw::sign) {
    HWY_ALIGN std::uint32_t words[kNormalsPerDraw * kNoiseStrip];
    HWY_NAMESPACE::philox_words(block, cols, words);
    return for_each_place([&](Index at) { values[at] = bounded_noise(block.law, words[at]); });
  }
  draw_normals(block, cols, values);
  if (block.law == NoiseLaw::gaussian) return;
  HWY_ALIGN float twins[kNormalsPerDraw * kNoiseStrip];
  draw_normals(block.twin(), cols, twins);
  for_each_place(
      [&](Index at) { values[at] = student_noise(values[at], twins[at], block.degrees); });
}

template <class T>
void fill_strip_as(NoiseBlock block, MatrixView out) {
  HWY_ALIGN float normals[kNormalsPerDraw * kNoiseStrip];
  Index row = 0;
  // Whole vectors of whole draws need no copy.
  if constexpr (std::is_same_v<T, float>) {
    const bool direct = block.law == NoiseLaw::gaussian && out.cols % kLanes == 0;
    for (; direct && row + kNormalsPerDraw <= out.rows;
         row += kNormalsPerDraw, block.first_row += kNormalsPerDraw) {
      draw_normals(block, out.cols, out.row<float>(row), out.stride);
    }
  }
  for (; row < out.rows; ++row, ++block.first_row) {
    if (row % kNormalsPerDraw == 0) HWY_NAMESPACE::draw_noise(block, out.cols, normals);
    const float* from = normals + row % kNormalsPerDraw * kNoiseStrip;
    T* to = out.row<T>(row);
    for (Index col = 0; col < out.cols; ++col) to[col] = T(from[col]);
  }
}

void fill_strip(const NoiseBlock& block, MatrixView out) {
  with_type(out.type, [&]<class T>(T) { fill_strip_as<T>(block, out); });
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(philox_words);
HWY_EXPORT(draw_noise);
HWY_EXPORT(fill_strip);
HWY_EXPORT(target_name);

void philox_words(const NoiseBlock& block, Index cols, std::uint32_t* words) {
  HWY_DYNAMIC_DISPATCH(philox_words)(block, cols, words);
}

void draw_noise(const NoiseBlock& block, Index cols, float* values) {
  HWY_DYNAMIC_DISPATCH(draw_noise)(block, cols, values);
}

void fill_noise_strip(const NoiseBlock& block, MatrixView out) {
  HWY_DYNAMIC_DISPATCH(fill_strip)(block, out);
}

std::string simd_target() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

void CpuBackend::noise(const NoiseBlock& block, MatrixView out) {
  for_each_tile(out.rows, out.cols, 2 * kNormalsPerDraw, 16 * kNoiseStrip,
                [&](Index row, Index col, Index height, Index width) {
                  for (Index at = col; at < col + width; at += kNoiseStrip) {
                    const Index cols = std::min(kNoiseStrip, col + width - at);
                    fill_noise_strip(block.at(row, at), out.block(row, at, height, cols));
                  }
                });
}

}  // namespace gramscope::detail
#endif
