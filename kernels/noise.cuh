#pragma once

#include <curand_kernel.h>

#include "launch.cuh"

namespace gramscope::detail {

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

  /// As `operator()` for the Gaussian law, without the branches for the others.
  __device__ float4 normals(Index draw, Index col) const {
    curandStatePhilox4_32_10_t state = state_at(first_draw_ + draw, col);
    return curand_normal4(&state);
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
