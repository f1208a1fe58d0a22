// The sparse sign sketch. Parameters are cut into blocks as wide as the sketch. Each block is
// rotated by a random amount and added with random signs, so memory is read in order, and two
// parameters share a bucket with a chance of 1/width at most. Recordings depend on every constant
// here.
#pragma once

#include <cstdint>

#include "math/portable.hpp"

namespace gramscope::detail {

struct SketchBlock {
  GRAMSCOPE_PORTABLE SketchBlock(std::uint64_t seed, std::int64_t block, std::int64_t width) {
    const std::uint64_t word = scramble(scramble(seed) + static_cast<std::uint64_t>(block));
    rotation = static_cast<std::int64_t>((word >> 32U) * static_cast<std::uint64_t>(width) >> 32U);
    key = static_cast<std::uint32_t>(word);
  }

  /// Bit 31 is set where the parameter in this bucket is subtracted.
  GRAMSCOPE_PORTABLE std::uint32_t sign_bit(std::uint32_t bucket) const {
    std::uint32_t word = (key + bucket) * 0x9E3779B1U;
    word = (word ^ word >> 16U) * 0x85EBCA6BU;
    return (word ^ word >> 13U) * 0xC2B2AE35U & 0x80000000U;
  }

  /// SplitMix64's output function.
  static GRAMSCOPE_PORTABLE std::uint64_t scramble(std::uint64_t word) {
    word = (word + 1) * 0x9E3779B97F4A7C15U;
    word = (word ^ word >> 30U) * 0xBF58476D1CE4E5B9U;
    word = (word ^ word >> 27U) * 0x94D049BB133111EBU;
    return word ^ word >> 31U;
  }

  std::int64_t rotation;  ///< The bucket of the block's first parameter.
  std::uint32_t key;
};

template <class T>
GRAMSCOPE_PORTABLE double signed_by(std::uint32_t sign_bit, T value) {
  if constexpr (sizeof(T) == 8) {
    return bits_as<double>(bits_as<std::uint64_t>(value) ^ std::uint64_t{sign_bit} << 32U);
  } else {
    return bits_as<float>(bits_as<std::uint32_t>(static_cast<float>(value)) ^ sign_bit);
  }
}

}  // namespace gramscope::detail
