// Philox4x32-10 and Box–Muller as cuRAND lays them out, with one column in each SIMD lane.
#include "cpu/noise.hpp"

#include <numbers>

#include "cpu/backend.hpp"
#include "cpu/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/noise.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using WordTag = hn::ScalableTag<std::uint32_t>;
using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::ScalableTag<std::int32_t>;
using Words = hn::Vec<WordTag>;
using Floats = hn::Vec<FloatTag>;

HWY_INLINE void multiply_wide(Words value, std::uint32_t factor, Words& high, Words& low) {
  const WordTag tag;
  const Words factors = hn::Set(tag, factor);
#if HWY_TARGET == HWY_SCALAR
  const std::uint64_t wide = hn::GetLane(hn::MulEven(value, factors));
  high = hn::Set(tag, static_cast<std::uint32_t>(wide >> 32U));
  low = hn::Set(tag, static_cast<std::uint32_t>(wide));
#else
  const Words even = hn::BitCast(tag, hn::MulEven(value, factors));
  const Words odd = hn::BitCast(tag, hn::MulEven(hn::DupOdd(value), factors));
  high = hn::OddEven(odd, hn::DupOdd(even));
  low = hn::OddEven(hn::DupEven(odd), even);
#endif
}

void philox_words(const NoiseBlock& block, Index cols, std::uint32_t* words) {
  const WordTag tag;
  const std::uint64_t draw = philox_offset(block) / kNormalsPerDraw;
  for (Index col = 0; col < cols; col += static_cast<Index>(hn::Lanes(tag))) {
    const auto subsequence = static_cast<std::uint64_t>(block.first_col + col);
    const Words first_lane = hn::Set(tag, static_cast<std::uint32_t>(subsequence));
    Words w0 = hn::Set(tag, static_cast<std::uint32_t>(draw));
    Words w1 = hn::Set(tag, static_cast<std::uint32_t>(draw >> 32U));
    Words w2 = first_lane + hn::Iota(tag, 0);
    // A true mask is −1, so this adds the carry of lanes whose low word wrapped.
    Words w3 = hn::Set(tag, static_cast<std::uint32_t>(subsequence >> 32U)) -
               hn::VecFromMask(tag, w2 < first_lane);
    auto key0 = static_cast<std::uint32_t>(block.seed);
    auto key1 = static_cast<std::uint32_t>(block.seed >> 32U);
    for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9U, key1 += 0xBB67AE85U) {
      Words high0, low0, high2, low2;
      multiply_wide(w0, 0xD2511F53U, high0, low0);
      multiply_wide(w2, 0xCD9E8D57U, high2, low2);
      w0 = hn::Xor(high2, hn::Xor(w1, hn::Set(tag, key0)));
      w2 = hn::Xor(high0, hn::Xor(w3, hn::Set(tag, key1)));
      w1 = low2;
      w3 = low0;
    }
    hn::StoreU(w0, tag, words + col);
    hn::StoreU(w1, tag, words + kNoiseStrip + col);
    hn::StoreU(w2, tag, words + 2 * kNoiseStrip + col);
    hn::StoreU(w3, tag, words + 3 * kNoiseStrip + col);
  }
}

HWY_INLINE Floats signed_to_float(Words words) {
  return hn::ConvertTo(FloatTag(), hn::BitCast(IntTag(), words));
}

/// √(−2 ln u) for u = word · 2⁻³² + 2⁻³³, with the word rounded to float once, as cuRAND does.
HWY_INLINE Floats radius_of(Words word) {
  const FloatTag tag;
  const Floats value = hn::MulAdd(signed_to_float(hn::ShiftRight<16>(word)), hn::Set(tag, 0x1p16F),
                                  signed_to_float(hn::And(word, hn::Set(WordTag(), 0xFFFFU))));
  const Floats uniform = hn::MulAdd(value, hn::Set(tag, 0x1p-32F), hn::Set(tag, 0x1p-33F));
  return hn::Sqrt(hn::Abs(hn::Set(tag, 2.0F) * hn::Log(tag, uniform)));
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

void draw_normals(const NoiseBlock& block, Index cols, float* normals) {
  const WordTag tag;
  HWY_ALIGN std::uint32_t words[kNormalsPerDraw * kNoiseStrip];
  HWY_NAMESPACE::philox_words(block, cols, words);
  for (const Index pair : {Index{0}, 2 * kNoiseStrip}) {
    for (Index at = pair; at < pair + cols; at += static_cast<Index>(hn::Lanes(tag))) {
      store_pair(radius_of(hn::Load(tag, words + at)), hn::Load(tag, words + kNoiseStrip + at),
                 normals + at, normals + kNoiseStrip + at);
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
  for (Index row = 0; row < out.rows; ++row, ++block.first_row) {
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

std::string simd_target() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

void CpuBackend::noise(const NoiseBlock& block, MatrixView out) {
  for_each_tile(out.rows, out.cols, 2 * kNormalsPerDraw, 16 * kNoiseStrip,
                [&](Index row, Index col, Index height, Index width) {
                  for (Index at = col; at < col + width; at += kNoiseStrip) {
                    const Index cols = std::min(kNoiseStrip, col + width - at);
                    HWY_DYNAMIC_DISPATCH(fill_strip)
                    (block.at(row, at), out.block(row, at, height, cols));
                  }
                });
}

}  // namespace gramscope::detail
#endif
