// What formulas need in order to compile for both the CPU and the GPU.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define GRAMSCOPE_PORTABLE __host__ __device__ inline
#else
#define GRAMSCOPE_PORTABLE inline
#endif

namespace gramscope::detail {

template <class To, class From>
GRAMSCOPE_PORTABLE To bits_as(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

/// The upper half of a float32. Conversion rounds to nearest, ties to even.
struct Bfloat16 {
  std::uint16_t bits;

  Bfloat16() = default;
  GRAMSCOPE_PORTABLE explicit Bfloat16(float value) {
    const auto wide = bits_as<std::uint32_t>(value);
    bits = static_cast<std::uint16_t>((wide + 0x7FFFU + ((wide >> 16U) & 1U)) >> 16U);
  }
  GRAMSCOPE_PORTABLE explicit Bfloat16(double value) : Bfloat16(static_cast<float>(value)) {}
  GRAMSCOPE_PORTABLE explicit operator float() const {
    return bits_as<float>(static_cast<std::uint32_t>(bits) << 16U);
  }
  GRAMSCOPE_PORTABLE explicit operator double() const { return static_cast<float>(*this); }
};

/// IEEE half precision. Conversion rounds to nearest, ties to even.
struct Float16 {
  std::uint16_t bits;

  Float16() = default;
  GRAMSCOPE_PORTABLE explicit Float16(float value) {
#ifdef __CUDA_ARCH__
    bits = __half_as_ushort(__float2half_rn(value));
#else
    const std::uint32_t wide = bits_as<std::uint32_t>(value) & 0x7FFFFFFFU;
    const auto magnitude = bits_as<float>(wide);
    std::uint32_t narrow = wide > 0x7F800000U ? 0x7E00U : 0x7C00U;
    if (magnitude < 0x1p-14F) {
      // Floats near one half are as far apart as subnormal halves, so the sum does the rounding.
      narrow = bits_as<std::uint32_t>(magnitude + 0.5F) - bits_as<std::uint32_t>(0.5F);
    } else if (magnitude < 0x1p16F) {
      narrow = (wide - (112U << 23U) + 0xFFFU + (wide >> 13U & 1U)) >> 13U;
    }
    bits = static_cast<std::uint16_t>(narrow | (bits_as<std::uint32_t>(value) >> 16U & 0x8000U));
#endif
  }
  GRAMSCOPE_PORTABLE explicit Float16(double value) : Float16(static_cast<float>(value)) {}
  GRAMSCOPE_PORTABLE explicit operator float() const {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    // Without branches, so that loops vectorise, and without subnormal floats, which are slow.
    const std::uint32_t magnitude = bits & 0x7FFFU;
    const std::uint32_t bias = magnitude >= 0x7C00U ? 224U << 23U : 112U << 23U;
    const auto subnormal =
        bits_as<std::uint32_t>(static_cast<float>(static_cast<std::int32_t>(magnitude)) * 0x1p-24F);
    const std::uint32_t is_subnormal = magnitude < 0x400U ? ~0U : 0U;
    const std::uint32_t wide =
        (subnormal & is_subnormal) | (((magnitude << 13U) + bias) & ~is_subnormal);
    return bits_as<float>(wide | (bits & 0x8000U) << 16U);
#endif
  }
  GRAMSCOPE_PORTABLE explicit operator double() const { return static_cast<float>(*this); }
};

}  // namespace gramscope::detail
