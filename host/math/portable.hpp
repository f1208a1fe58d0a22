// What formulas need in order to compile for both the CPU and the GPU.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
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

}  // namespace gramscope::detail
