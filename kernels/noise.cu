// Noise. Traffic: one write of the panel, in 8-byte stores where it is aligned.
#include "noise.cuh"

#include "backend.cuh"

namespace gramscope::detail {
namespace {

/// A thread makes four rows of `Width` neighbouring columns, in one repeat of a stack.
template <class T, int Width>
struct FillNoise {
  NoiseSource first_noise;
  DeviceMatrix<T> out;
  Index rows;  ///< Of each repeat.

  __device__ void operator()(Index task, Index packet) const {
    const Index draws = ceil_div(rows, kNormalsPerDraw);
    // A single repeat is spared the division.
    const Index repeat = task < draws ? 0 : task / draws;
    const Index draw = task - repeat * draws;
    const NoiseSource noise = first_noise.repeated(repeat);
    float4 drawn[Width];
#pragma unroll
    for (int col = 0; col < Width; ++col) drawn[col] = noise(draw, packet * Width + col);
#pragma unroll
    for (int lane = 0; lane < kNormalsPerDraw; ++lane) {
      Packet<T, Width> values;
#pragma unroll
      for (int col = 0; col < Width; ++col) values.values[col] = T(lane_of(drawn[col], lane));
      const Index row = draw * kNormalsPerDraw + lane;
      if (row < rows) store(values, &out(repeat * rows + row, packet * Width));
    }
  }

  __device__ static void store(const Packet<T, Width>& values, T* to) {
    if constexpr (Width == 1) {
      *to = values.values[0];
    } else {
      // A plain assignment would be stored piece by piece.
      __stwb(reinterpret_cast<uint2*>(to), bits_as<uint2>(values));
    }
  }
};

template <class T, int Width>
void fill_packets(cudaStream_t stream, const NoiseBlock& block, Index repeats, MatrixView out) {
  const Index rows = out.rows / repeats;
  for_each_entry(stream, repeats * ceil_div(rows, kNormalsPerDraw), out.cols / Width,
                 FillNoise<T, Width>{NoiseSource(block), device_matrix<T>(out), rows});
}

}  // namespace

void fill_repeats(cudaStream_t stream, const NoiseBlock& block, Index repeats, MatrixView out) {
  with_type(out.type, [&]<class T>(T) {
    constexpr int kWidth = 8 / sizeof(T);
    const Index packed = packed_cols<T, kWidth>(out);
    fill_packets<T, kWidth>(stream, block, repeats, cols_of(out, 0, packed));
    fill_packets<T, 1>(stream, block.at(0, packed), repeats,
                       cols_of(out, packed, out.cols - packed));
  });
}

void CudaBackend::noise(const NoiseBlock& block, MatrixView out) {
  const ProfileRange range("noise");
  fill_repeats(stream(), block, 1, out);
}

}  // namespace gramscope::detail
