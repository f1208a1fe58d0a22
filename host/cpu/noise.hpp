#pragma once

#include <cstdint>

#include "gramscope/matrix.hpp"
#include "math/noise_block.hpp"

namespace gramscope::detail {

/// The most columns that the functions below make at once.
inline constexpr Index kNoiseStrip = 256;

/// The four Philox words behind a block's first four rows, as rows of `kNoiseStrip`.
void philox_words(const NoiseBlock& block, Index cols, std::uint32_t* words);

/// Those four rows of noise, in the same layout.
void draw_noise(const NoiseBlock& block, Index cols, float* values);

/// Any number of rows in any type, on the calling thread.
void fill_noise_strip(const NoiseBlock& block, MatrixView out);

}  // namespace gramscope::detail
