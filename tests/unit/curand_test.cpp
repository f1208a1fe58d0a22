// The SIMD generator against cuRAND's own header, compiled for the host.
#define QUALIFIERS static inline
#include <cuda_runtime.h>
#include <curand_kernel.h>

#include "cpu/noise.hpp"
#include "support.hpp"

namespace gramscope::test {
namespace {

using detail::kNoiseStrip;

using Curand = DeviceTest;
GRAMSCOPE_RUN_ON(Curand, simd_targets());

TEST_P(Curand, GivesTheSameWordsAndNormals) {
  for (std::uint64_t trial = 0; trial < 40; ++trial) {
    const detail::NoiseBlock block{trial * 0x9E3779B97F4A7C15, detail::Purpose{trial % 4},
                                   Index{4} << (trial % 34), (Index{101} << trial) - 100};
    std::vector<std::uint32_t> words(4 * kNoiseStrip);
    std::vector<float> normals(4 * kNoiseStrip);
    detail::philox_words(block, kNoiseStrip, words.data());
    detail::draw_noise(block, kNoiseStrip, normals.data());
    for (Index col = 0; col < kNoiseStrip; ++col) {
      curandStatePhilox4_32_10_t state;
      curand_init(block.seed, block.first_col + col, detail::philox_offset(block), &state);
      curandStatePhilox4_32_10_t copy = state;
      const float4 drawn = curand_normal4(&copy);
      Index at = col;
      for (const float expected : {drawn.x, drawn.y, drawn.z, drawn.w}) {
        ASSERT_EQ(words[at], curand(&state));
        ASSERT_NEAR(normals[at], expected, 3e-6);
        at += kNoiseStrip;
      }
    }
  }
}

}  // namespace
}  // namespace gramscope::test
