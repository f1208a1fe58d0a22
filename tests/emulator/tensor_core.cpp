#include "tensor_core.hpp"

#include <algorithm>
#include <bit>
#include <vector>

// The tests add billions of products, so the loops are written for the widest vectors there are.
#ifdef __x86_64__
#define VECTORISED [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define VECTORISED
#endif

namespace emulator {
namespace {

using std::int32_t;
using std::int64_t;

constexpr int kGroup = 16;
/// Rows of `a` that are taken side by side.
constexpr int kLanes = 16;

/// The power of two that the exponent of `value` stands for.
[[gnu::always_inline]] inline float binade(float value, float least_normal) {
  const auto power = std::bit_cast<float>(std::bit_cast<int32_t>(value) & 0x7F800000);
  return value == 0 ? 0 : std::max(power, least_normal);
}

/// `a` holds `kLanes` values for each column. Products of 16-bit values are exact in float32.
VECTORISED void multiply_lanes(const float* a, const float* a_binades, const float* b,
                               const float* b_binades, int64_t length, float* out) {
  float totals[kLanes] = {};
  for (int64_t first = 0; first < length; first += kGroup) {
    const int64_t end = std::min(length, first + kGroup);
    float largest[kLanes], scales[kLanes];
    // Two sums, since 16 terms of 27 bits and a sign would not fit one.
    int32_t even[kLanes] = {}, odd[kLanes] = {};
#pragma omp simd
    for (int i = 0; i < kLanes; ++i) largest[i] = std::max(binade(totals[i], 0), 0x1p-100F);
    for (int64_t k = first; k < end; ++k) {
#pragma omp simd
      for (int i = 0; i < kLanes; ++i) {
        const float power = a_binades[k * kLanes + i] * b_binades[k];
        largest[i] = power > largest[i] ? power : largest[i];
      }
    }
#pragma omp simd
    for (int i = 0; i < kLanes; ++i) scales[i] = 0x1p25F / largest[i];
    for (int64_t k = first; k < end; ++k) {
#pragma omp simd
      for (int i = 0; i < kLanes; ++i) {
        const int32_t sum = odd[i] + static_cast<int32_t>(a[k * kLanes + i] * b[k] * scales[i]);
        odd[i] = even[i];
        even[i] = sum;
      }
    }
#pragma omp simd
    for (int i = 0; i < kLanes; ++i) {
      const double units =
          static_cast<double>(even[i]) + odd[i] + static_cast<int32_t>(totals[i] * scales[i]);
      const auto cut = std::bit_cast<double>(std::bit_cast<int64_t>(units) & ~int64_t{0x1FFFFFFF});
      // A NaN or an infinity has an infinite binade, which makes this NaN.
      totals[i] = static_cast<float>(cut) / scales[i] + 0 * largest[i];
    }
  }
  std::copy_n(totals, kLanes, out);
}

}  // namespace

void tensor_core_product(TensorOperand a, TensorOperand b, int64_t length, float least_normal,
                         float* out, int64_t stride) {
  const auto binade_of = [=](float value) { return binade(value, least_normal); };
  std::vector<float> b_binades(b.rows * length);
  std::transform(b.values, b.values + b_binades.size(), b_binades.begin(), binade_of);
  std::vector<float> lanes(length * kLanes), lane_binades(lanes.size());
  for (int64_t first = 0; first < a.rows; first += kLanes) {
    const int64_t count = std::min<int64_t>(kLanes, a.rows - first);
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t k = 0; k < length; ++k)
        lanes[k * kLanes + i] = a.values[(first + i) * length + k];
    }
    std::ranges::transform(lanes, lane_binades.begin(), binade_of);
    for (int64_t j = 0; j < b.rows; ++j) {
      float sums[kLanes];
      multiply_lanes(lanes.data(), lane_binades.data(), b.values + j * length,
                     b_binades.data() + j * length, length, sums);
      std::copy_n(sums, count, out + j * stride + first);
    }
  }
}

}  // namespace emulator
