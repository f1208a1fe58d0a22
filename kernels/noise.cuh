#pragma once

#include <curand_kernel.h>

#include "launch.cuh"

namespace gramscope::detail {

/// A `NoiseBlock` as a kernel takes it.
class Normals {
 public:
  explicit Normals(const NoiseBlock& block)
      : seed_(block.seed),
        first_draw_(philox_offset(block) / kNormalsPerDraw),
        first_col_(block.first_col) {}

  /// Rows 4 · draw to 4 · draw + 3 of a column. Philox is a function of its counter, so a fresh
  /// state for each draw compiles to the one evaluation that is used.
  __device__ float4 operator()(Index draw, Index col) const {
    curandStatePhilox4_32_10_t state;
    curand_init(seed_, first_col_ + col, (first_draw_ + draw) * kNormalsPerDraw, &state);
    return curand_normal4(&state);
  }

 private:
  std::uint64_t seed_;
  std::uint64_t first_draw_;
  Index first_col_;
};

/// `index` must be known at compile time, or the four values leave the registers.
__device__ inline float lane_of(const float4& four, int index) {
  if (index < 2) return index == 0 ? four.x : four.y;
  return index == 2 ? four.z : four.w;
}

}  // namespace gramscope::detail
