#pragma once

#include <curand_kernel.h>

#include <numbers>

#include "launch.cuh"

namespace gramscope::detail {

/// `Backend::noise` for a stack of the block's repeats, in one launch.
void fill_repeats(cudaStream_t stream, const NoiseBlock& block, Index repeats, MatrixView out);

/// A `NoiseBlock` as a kernel takes it.
class NoiseSource {
 public:
  explicit NoiseSource(const NoiseBlock& block)
      : seed_(block.seed),
        first_draw_(philox_offset(block) / kNormalsPerDraw),
        first_twin_(philox_offset(block.twin()) / kNormalsPerDraw),
        first_col_(block.first_col),
        law_(block.law),
        degrees_(block.degrees) {}

  /// The same corner of a later repeat.
  __device__ NoiseSource repeated(Index more) const {
    NoiseSource later = *this;
    later.first_draw_ += more * (kMaxNoiseRows / kNormalsPerDraw);
    later.first_twin_ += more * (kMaxNoiseRows / kNormalsPerDraw);
    return later;
  }

  /// As `operator()` for the Gaussian law, with the hardware's logarithm and root. They differ from
  /// cuRAND's by far less than float16's rounding, and take half the instructions.
  __device__ float4 normals_for_float16(Index draw, Index col) const {
    curandStatePhilox4_32_10_t state = state_at(first_draw_ + draw, col);
    const uint4 words = curand4(&state);
    const float2 first = box_muller(words.x, words.y);
    const float2 second = box_muller(words.z, words.w);
    return {first.x, first.y, second.x, second.y};
  }

  /// Rows 4 · draw to 4 · draw + 3 of a column.
  __device__ float4 operator()(Index draw, Index col) const {
    curandStatePhilox4_32_10_t state = state_at(first_draw_ + draw, col);
    if (law_ == NoiseLaw::uniform || law_ == NoiseLaw::sign) {
      const uint4 words = curand4(&state);
      return {bounded_noise(law_, words.x), bounded_noise(law_, words.y),
              bounded_noise(law_, words.z), bounded_noise(law_, words.w)};
    }
    const float4 z = curand_normal4(&state);
    if (law_ == NoiseLaw::gaussian) return z;
    state = state_at(first_twin_ + draw, col);
    const float4 twin = curand_normal4(&state);
    return {student_noise(z.x, twin.x, degrees_), student_noise(z.y, twin.y, degrees_),
            student_noise(z.z, twin.z, degrees_), student_noise(z.w, twin.w, degrees_)};
  }

 private:
  /// √(−2 ln u) (sin θ, cos θ), where each word stands for the middle of its interval.
  __device__ static float2 box_muller(unsigned for_radius, unsigned for_angle) {
    constexpr float kTurn = 2 * std::numbers::pi_v<float>;
    const float uniform = static_cast<float>(for_radius) * 0x1p-32F + 0x1p-33F;
    const float square = fmaxf(-2 * std::numbers::ln2_v<float> * __log2f(uniform), 0x1p-100F);
    const float radius = square * rsqrtf(square);
    const float angle = static_cast<float>(for_angle) * (kTurn * 0x1p-32F) + kTurn * 0x1p-33F;
    return {radius * __sinf(angle), radius * __cosf(angle)};
  }

  /// Philox is a function of its counter, so a fresh state for each draw compiles to the one
  /// evaluation that is used.
  __device__ curandStatePhilox4_32_10_t state_at(std::uint64_t draw, Index col) const {
    curandStatePhilox4_32_10_t state;
    curand_init(seed_, first_col_ + col, draw * kNormalsPerDraw, &state);
    return state;
  }

  std::uint64_t seed_;
  std::uint64_t first_draw_;
  std::uint64_t first_twin_;
  Index first_col_;
  NoiseLaw law_;
  float degrees_;
};

/// `index` must be known at compile time, or the four values leave the registers.
__device__ inline float lane_of(const float4& four, int index) {
  if (index < 2) return index == 0 ? four.x : four.y;
  return index == 2 ? four.z : four.w;
}

}  // namespace gramscope::detail
