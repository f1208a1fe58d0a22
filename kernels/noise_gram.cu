// The Gram matrix of noise from one float16 product. Traffic: one write of the panel, and one read
// of it for each level.
//
// There is no 16-bit syrk, so the triangle is covered by halving: the square below the diagonal,
// the two such squares of the halves, and so on down to the leaves on the diagonal. The panel is
// stored as [repeat][slice][row][column in the slice]. All squares of a level then lie evenly
// apart, in all slices and repeats, and are one batched call.
#include "backend.cuh"
#include "gemm.cuh"
#include "noise.cuh"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

/// Longer slices would make the tensor cores' truncation show off the diagonal too.
constexpr Index kLongestSlice = 16384;
constexpr Index kLargestLeaf = 256;
/// The columns that a warp draws for four rows.
constexpr int kSegment = 2048;
constexpr int kColsEachThread = 4;

struct TriangleTiling {
  explicit TriangleTiling(Index rows) {
    while (rows > leaves * kLargestLeaf) leaves *= 2;
    padded_rows = round_up(rows, leaves * kAlignedEntries);
  }

  Index leaves = 1;
  /// The padding is never written. It reaches only entries of the product that are never read.
  Index padded_rows;
};

struct SlicedPanel {
  Float16* data;
  Index repeats, rows, padded_rows;
  Index cols;  ///< The last slices are filled up with zeros.
  Index slices, slice_length;

  __host__ __device__ Index segments_in_slice() const { return ceil_div(slice_length, kSegment); }
};

/// Also writes each segment's row sums and squares, from the values before they are rounded.
template <bool Gaussian>
__global__ void __launch_bounds__(kBlockThreads, Gaussian ? 3 : 2)
    draw_kernel(NoiseSource first_noise, SlicedPanel panel, DeviceMatrix<double> parts) {
  const Index draws = ceil_div(panel.rows, kNormalsPerDraw);
  const Index task = block_row() * blockDim.y + threadIdx.y;
  const Index repeat = task / draws;
  const Index draw = task % draws;
  if (repeat >= panel.repeats) return;
  const NoiseSource noise = first_noise.repeated(repeat);
  const Index slice = blockIdx.x / panel.segments_in_slice();
  const Index begin = blockIdx.x % panel.segments_in_slice() * kSegment;
  const Index first_row = draw * kNormalsPerDraw;
  const Index first_col = slice * panel.slice_length + begin;
  Float16* const out =
      panel.data + begin +
      ((repeat * panel.slices + slice) * panel.padded_rows + first_row) * panel.slice_length;
  const auto length = static_cast<int>(std::min(Index{kSegment}, panel.slice_length - begin));
  const auto filled = static_cast<int>(std::min(Index{kSegment}, panel.cols - first_col));

  float sums[kNormalsPerDraw] = {};
  float squares[kNormalsPerDraw] = {};
  for (int at = kColsEachThread * static_cast<int>(threadIdx.x); at < length;
       at += kColsEachThread * kWarp) {
    Packet<Float16, kColsEachThread> packets[kNormalsPerDraw];
#pragma unroll
    for (int col = 0; col < kColsEachThread; ++col) {
      const float4 drawn =
          Gaussian ? noise.normals(draw, first_col + at + col) : noise(draw, first_col + at + col);
#pragma unroll
      for (int lane = 0; lane < kNormalsPerDraw; ++lane) {
        const float value = at + col < filled ? lane_of(drawn, lane) : 0;
        packets[lane].values[col] = Float16(value);
        sums[lane] += value;
        squares[lane] += value * value;
      }
    }
#pragma unroll
    for (int lane = 0; lane < kNormalsPerDraw; ++lane) {
      *reinterpret_cast<Packet<Float16, kColsEachThread>*>(out + lane * panel.slice_length + at) =
          packets[lane];
    }
  }
#pragma unroll
  for (int lane = 0; lane < kNormalsPerDraw; ++lane) {
    const double sum = warp_sum(sums[lane]);
    const double square = warp_sum(squares[lane]);
    if (threadIdx.x > 0 || first_row + lane >= panel.rows) continue;
    parts(2 * Index{blockIdx.x}, repeat * panel.rows + first_row + lane) = sum;
    parts(2 * Index{blockIdx.x} + 1, repeat * panel.rows + first_row + lane) = square;
  }
}

/// A band of rows in each square of one level.
struct Level {
  Index squares;
  Index period;  ///< From one square to the next, down the diagonal.
  Index edge;
  Index top = 0, height = 0;  ///< Of the band, within a square.

  /// Within the first square's period.
  __host__ __device__ Index first_row() const { return period - edge + top; }
};

/// Adds the products of a level, which lie as [repeat][slice][square][row][column], over the
/// slices. A thread takes four neighbouring columns.
struct AddLevel {
  const float* parts;
  Level level;
  Index slices, rows;
  DeviceMatrix<double> gram;

  __device__ void operator()(Index index, Index packet) const {
    // The workspace bounds the index, and 32-bit division is far cheaper.
    const auto band = static_cast<unsigned>(index) / static_cast<unsigned>(level.height);
    const Index repeat = band / static_cast<unsigned>(level.squares);
    const Index square = band - repeat * level.squares;
    const Index within = index - band * level.height;
    const Index row = square * level.period + level.first_row() + within;
    const Index col = square * level.period + 4 * packet;
    if (row >= rows || col > row) return;
    const Index spacing = level.squares * level.height * level.edge;
    const float* part = parts + repeat * slices * spacing +
                        (square * level.height + within) * level.edge + 4 * packet;
    double sums[4] = {};
#pragma unroll 4
    for (Index slice = 0; slice < slices; ++slice) {
      const auto four = *reinterpret_cast<const Packet<float, 4>*>(part + slice * spacing);
#pragma unroll
      for (int at = 0; at < 4; ++at) sums[at] += four.values[at];
    }
#pragma unroll
    for (int at = 0; at < 4; ++at) {
      if (col + at <= row) gram(repeat * rows + row, col + at) += sums[at];
    }
  }
};

void draw(cudaStream_t stream, const NoiseBlock& block, const SlicedPanel& panel,
          const Array& workspace, MatrixView moments) {
  const Index segments = panel.slices * panel.segments_in_slice();
  const Index tasks = panel.repeats * ceil_div(panel.rows, kNormalsPerDraw);
  launch(stream, block.law == NoiseLaw::gaussian ? draw_kernel<true> : draw_kernel<false>,
         {segments, ceil_div(tasks, kBlockWarps), kWarp, kBlockWarps}, NoiseSource(block), panel,
         DeviceMatrix<double>{workspace.values(), moments.cols});
  add_segment_sums(stream, workspace.values(), segments, moments);
}

void add_level(cublasHandle_t blas, cudaStream_t stream, const SlicedPanel& panel, Level level,
               const Array& workspace, MatrixView gram) {
  const Index count = panel.repeats * panel.slices * level.squares;
  const Index fitting = 2 * workspace.cols / (count * level.edge);
  const Index band =
      fitting >= level.edge ? level.edge : std::max<Index>(fitting / 256 * 256, fitting % 256);
  const ConstMatrixView rows{panel.data,         level.period,         panel.slice_length,
                             panel.slice_length, ElementType::float16, MemorySpace::device};
  const Index spacing = level.period * panel.slice_length;
  for (; level.top < level.edge; level.top += band) {
    level.height = std::min(band, level.edge - level.top);
    const MatrixView parts =
        view_of(workspace.row<float>(0), level.height, level.edge, 0, workspace.space);
    multiply_batch(blas, count, {rows_of(rows, level.first_row(), level.height), spacing},
                   {rows_of(rows, 0, level.edge), spacing}, {parts, level.height * level.edge});
    for_each_entry(stream, panel.repeats * level.squares * level.height, level.edge / 4,
                   AddLevel{parts.row<float>(0), level, panel.slices, panel.rows,
                            device_matrix<double>(gram)});
  }
}

}  // namespace

void CudaBackend::add_noise_gram(const NoiseBlock& block, Index cols, MatrixView panel,
                                 MatrixView gram, MatrixView moments) {
  if (panel.type != ElementType::float16)
    return Backend::add_noise_gram(block, cols, panel, gram, moments);
  const ProfileRange range("noise gram");
  const Index rows = gram.cols;
  const Index repeats = gram.rows / rows;
  const auto [leaves, padded_rows] = TriangleTiling(rows);
  const Index capacity = panel.rows * panel.stride / (repeats * padded_rows);
  for (Index done = 0; done < cols;) {
    const Index wanted = std::min(cols - done, panel.cols);
    const Index slices = ceil_div(wanted, kLongestSlice);
    // Whole cache lines where there is room for them.
    const Index length = std::min(round_up(ceil_div(wanted, slices), 64),
                                  capacity / slices / kAlignedEntries * kAlignedEntries);
    const SlicedPanel sliced{panel.row<Float16>(0),
                             repeats,
                             rows,
                             padded_rows,
                             std::min(wanted, slices * length),
                             slices,
                             length};
    draw(stream(), block.at(0, done), sliced, workspace_, moments);
    for (Index squares = 1; squares <= leaves; squares *= 2) {
      const Index period = padded_rows / squares;
      add_level(blas(), stream(), sliced, {squares, period, squares < leaves ? period / 2 : period},
                workspace_, gram);
    }
    done += sliced.cols;
  }
}

}  // namespace gramscope::detail
