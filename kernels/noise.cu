// Noise. Traffic: one write of the panel, in 8-byte stores where it is aligned.
#include "noise.cuh"

#include "backend.cuh"

namespace gramscope::detail {
namespace {

/// A thread makes four rows of `Width` neighbouring columns.
template <class T, int Width>
struct FillNoise {
  NoiseSource noise;
  DeviceMatrix<T> out;
  Index rows;

  __device__ void operator()(Index draw, Index packet) const {
    float4 drawn[Width];
#pragma unroll
    for (int col = 0; col < Width; ++col) drawn[col] = noise(draw, packet * Width + col);
#pragma unroll
    for (int lane = 0; lane < kNormalsPerDraw; ++lane) {
      Packet<T, Width> values;
#pragma unroll
      for (int col = 0; col < Width; ++col) values.values[col] = T(lane_of(drawn[col], lane));
      const Index row = draw * kNormalsPerDraw + lane;
      if (row < rows) *reinterpret_cast<Packet<T, Width>*>(&out(row, packet * Width)) = values;
    }
  }
};

template <class T, int Width>
void fill_packets(cudaStream_t stream, const NoiseBlock& block, MatrixView out) {
  for_each_entry(stream, ceil_div(out.rows, kNormalsPerDraw), out.cols / Width,
                 FillNoise<T, Width>{NoiseSource(block), device_matrix<T>(out), out.rows});
}

template <class T>
void fill_noise(cudaStream_t stream, const NoiseBlock& block, MatrixView out) {
  constexpr int kWidth = 8 / sizeof(T);
  const Index packed = packed_cols<T, kWidth>(out);
  fill_packets<T, kWidth>(stream, block, cols_of(out, 0, packed));
  fill_packets<T, 1>(stream, block.at(0, packed), cols_of(out, packed, out.cols - packed));
}

}  // namespace

void CudaBackend::noise(const NoiseBlock& block, MatrixView out) {
  const ProfileRange range("noise");
  with_type(out.type, [&]<class T>(T) { fill_noise<T>(stream(), block, out); });
}

}  // namespace gramscope::detail
