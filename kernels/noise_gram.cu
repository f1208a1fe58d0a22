// The Gram matrix of noise from one float16 product. Traffic: one write and one read of the panel.
//
// There is no 16-bit syrk, so the triangle is covered by square tiles. The panel is stored as
// [repeat][slice][row][column in the slice], and the tiles of many slices are one batched call.
// Those of a slice run together, and so share its rows in the L2 cache.
#include "backend.cuh"
#include "gemm.cuh"
#include "noise.cuh"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

/// The rows of a longer slice would not stay in the cache.
constexpr Index kLongestSlice = 8192;
/// The columns that a warp draws for four rows.
constexpr int kSegment = 2048;
constexpr int kColsEachThread = kAlignedEntries;

struct SlicedPanel {
  Float16* data;
  Index repeats, rows;
  /// The padding reaches only entries of the product that are never read.
  Index padded_rows;
  Index cols;  ///< The last slices are filled up with zeros.
  Index slices, slice_length;

  __host__ __device__ Index segments_in_slice() const { return ceil_div(slice_length, kSegment); }
  __device__ Float16* row(Index repeat, Index slice, Index index) const {
    return data + ((repeat * slices + slice) * padded_rows + index) * slice_length;
  }
};

/// Also writes each segment's row sums and squares, from the values before they are rounded.
template <bool Gaussian>
__global__ void __launch_bounds__(kBlockThreads, 2)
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
  Float16* const out = panel.row(repeat, slice, first_row) + begin;
  const auto length = static_cast<int>(std::min(Index{kSegment}, panel.slice_length - begin));
  const auto filled = static_cast<int>(std::min(Index{kSegment}, panel.cols - first_col));

  float sums[kNormalsPerDraw] = {};
  float squares[kNormalsPerDraw] = {};
  const auto draw_packets = [&](int at, int count) {
    Packet<Float16, kColsEachThread> packets[kNormalsPerDraw];
#pragma unroll
    for (int col = 0; col < kColsEachThread; ++col) {
      const float4 drawn = Gaussian ? noise.normals_for_float16(draw, first_col + at + col)
                                    : noise(draw, first_col + at + col);
#pragma unroll
      for (int lane = 0; lane < kNormalsPerDraw; ++lane) {
        const float value = col < count ? lane_of(drawn, lane) : 0;
        packets[lane].values[col] = Float16(value);
        sums[lane] += value;
        squares[lane] += value * value;
      }
    }
    // A plain assignment would be stored piece by piece.
#pragma unroll
    for (int lane = 0; lane < kNormalsPerDraw; ++lane) {
      __stwb(reinterpret_cast<uint4*>(out + lane * panel.slice_length + at),
             bits_as<uint4>(packets[lane]));
    }
  };
  constexpr int kStep = kColsEachThread * kWarp;
  int at = kColsEachThread * static_cast<int>(threadIdx.x);
  // Whole packets of the usual law get a loop without the test for the last column.
  for (; Gaussian && at + kColsEachThread <= std::min(filled, length); at += kStep)
    draw_packets(at, kColsEachThread);
  for (; at < length; at += kStep) draw_packets(at, filled - at);

#pragma unroll
  for (int lane = 0; lane < kNormalsPerDraw; ++lane) {
    const double sum = warp_sum(sums[lane]);
    const double square = warp_sum(squares[lane]);
    if (threadIdx.x > 0 || first_row + lane >= panel.rows) continue;
    parts(2 * Index{blockIdx.x}, repeat * panel.rows + first_row + lane) = sum;
    parts(2 * Index{blockIdx.x} + 1, repeat * panel.rows + first_row + lane) = square;
  }
}

void draw(cudaStream_t stream, const NoiseBlock& block, const SlicedPanel& panel,
          const Array& workspace, MatrixView moments) {
  const Index segments = panel.slices * panel.segments_in_slice();
  const Index tasks = panel.repeats * ceil_div(panel.rows, kNormalsPerDraw);
  launch(stream, block.law == NoiseLaw::gaussian ? draw_kernel<true> : draw_kernel<false>,
         {segments, ceil_div(tasks, kBlockWarps), kWarp, kBlockWarps}, NoiseSource(block), panel,
         DeviceMatrix<double>{workspace.values(), moments.cols});
  add_segment_sums(stream, workspace.values(), segments, moments);
}

/// Tiles are numbered row by row. The last row and column of them overlap their neighbours.
struct TriangleTiling {
  struct Place {
    Index down, across;
  };

  explicit TriangleTiling(Index rows) : padded_rows(rows) {
    // Where a slice outgrows the cache, larger tiles read less of it for each product.
    const Index largest_edge = rows <= 4096 ? 256 : rows <= 16384 ? 512 : 1024;
    const Index bands = ceil_div(rows, largest_edge);
    edge = bands == 1 ? rows : round_up(ceil_div(rows, bands), 64);
    count = bands * (bands + 1) / 2;
  }

  __device__ static Place place_of(Index tile) {
    const auto down = static_cast<Index>((sqrtf(static_cast<float>(8 * tile + 1)) - 1) / 2);
    return {down, tile - down * (down + 1) / 2};
  }
  __device__ Index first_row(Index band) const { return std::min(band * edge, padded_rows - edge); }

  Index padded_rows, edge, count;
};

struct Span {
  Index first, count;
};

/// The products of one call, which lie in `parts` as [repeat][slice][tile][row][column].
struct TileBatch {
  SlicedPanel panel;
  TriangleTiling tiling;
  Span repeats, slices, tiles;
  float* parts;

  __host__ __device__ Index count() const { return repeats.count * slices.count * tiles.count; }
  __host__ __device__ Index tile_entries() const { return tiling.edge * tiling.edge; }
};

/// Writes the rows of cuBLAS's table: each product's two operands, and its result.
struct PointAtTiles {
  TileBatch batch;
  DeviceMatrix<void*> table;

  __device__ void operator()(Index sheet, Index tile) const {
    const Index repeat = batch.repeats.first + sheet / batch.slices.count;
    const Index slice = batch.slices.first + sheet % batch.slices.count;
    const auto [down, across] = TriangleTiling::place_of(batch.tiles.first + tile);
    const Index item = sheet * batch.tiles.count + tile;
    table(0, item) = batch.panel.row(repeat, slice, batch.tiling.first_row(down));
    table(1, item) = batch.panel.row(repeat, slice, batch.tiling.first_row(across));
    table(2, item) = batch.parts + item * batch.tile_entries();
  }
};

/// Adds each tile's products over the slices. A thread takes four neighbouring columns.
struct AddTiles {
  TileBatch batch;
  DeviceMatrix<double> gram;

  __device__ void operator()(Index index, Index packet) const {
    const Index edge = batch.tiling.edge;
    // The workspace bounds the index, and 32-bit division is far cheaper.
    const auto square = static_cast<unsigned>(index) / static_cast<unsigned>(edge);
    const Index repeat = square / static_cast<unsigned>(batch.tiles.count);
    const Index tile = square - repeat * batch.tiles.count;
    const Index within = index - square * edge;
    const auto [down, across] = TriangleTiling::place_of(batch.tiles.first + tile);
    const Index row = batch.tiling.first_row(down) + within;
    const Index col = batch.tiling.first_row(across) + 4 * packet;
    const bool is_neighbours = row < down * edge || col < across * edge;
    if (is_neighbours || row >= batch.panel.rows || col > row) return;

    const Index spacing = batch.tiles.count * batch.tile_entries();
    const float* part = batch.parts + repeat * batch.slices.count * spacing +
                        (tile * edge + within) * edge + 4 * packet;
    double sums[4] = {};
#pragma unroll 8
    for (Index slice = 0; slice < batch.slices.count; ++slice) {
      const auto four = *reinterpret_cast<const Packet<float, 4>*>(part + slice * spacing);
#pragma unroll
      for (int at = 0; at < 4; ++at) sums[at] += four.values[at];
    }
    double* out = &gram((batch.repeats.first + repeat) * batch.panel.rows + row, col);
#pragma unroll
    for (int at = 0; at < 4; ++at) {
      if (col + at <= row) out[at] += sums[at];
    }
  }
};

/// Cuts a range into the fewest spans of at most this length, all about alike.
std::vector<Span> spans_of(Index total, Index longest) {
  const Index length = ceil_div(total, ceil_div(total, longest));
  std::vector<Span> spans;
  for (Index first = 0; first < total; first += length)
    spans.push_back({first, std::min(length, total - first)});
  return spans;
}

void add_tiles(cublasHandle_t blas, cudaStream_t stream, const SlicedPanel& panel,
               const Array& workspace, MatrixView gram) {
  // Each call reads and writes its tiles of the float64 sum, which a few slices must pay for.
  constexpr Index kFewestSlices = 8;
  const TriangleTiling tiling(panel.padded_rows);
  const Index tile_words = tiling.edge * tiling.edge / 2;
  const Index capacity = workspace.cols / (tile_words + 3);
  const Index most_slices =
      std::min(panel.slices, std::max(capacity / tiling.count, kFewestSlices));
  const Index most_tiles = std::min(tiling.count, capacity / most_slices);
  void** const pointers = reinterpret_cast<void**>(workspace.values() + capacity * tile_words);
  for (const Span repeats : spans_of(panel.repeats, capacity / (most_slices * most_tiles))) {
    for (const Span slices : spans_of(panel.slices, most_slices)) {
      for (const Span tiles : spans_of(tiling.count, most_tiles)) {
        const TileBatch batch{panel, tiling, repeats, slices, tiles, workspace.row<float>(0)};
        for_each_entry(stream, repeats.count * slices.count, tiles.count,
                       PointAtTiles{batch, {pointers, batch.count()}});
        multiply_tiles(blas, batch.count(), tiling.edge, panel.slice_length, pointers);
        for_each_entry(stream, repeats.count * tiles.count * tiling.edge, tiling.edge / 4,
                       AddTiles{batch, device_matrix<double>(gram)});
      }
    }
  }
}

}  // namespace

void CudaBackend::add_noise_gram(const NoiseBlock& block, Index cols, MatrixView panel,
                                 MatrixView gram, MatrixView moments) {
  const ProfileRange range("noise gram");
  const Index rows = gram.cols;
  const Index repeats = gram.rows / rows;
  if (panel.type != ElementType::float16) {
    for (Index col = 0; col < cols; col += panel.cols) {
      const MatrixView part = panel.block(0, 0, gram.rows, std::min(panel.cols, cols - col));
      fill_repeats(stream(), block.at(0, col), repeats, part);
      add_row_moments(part, moments);
      product(part, part, {.lower = true, .accumulate = true, .batch = repeats}, gram);
    }
    return;
  }
  const Index padded_rows = round_up(rows, kAlignedEntries);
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
    add_tiles(blas(), stream(), sliced, workspace_, gram);
    done += sliced.cols;
  }
}

}  // namespace gramscope::detail
