// The sparse sign sketch, of all tensors in one launch. Traffic: one coalesced read of the
// parameters.
#include "backend.cuh"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

/// They share the work of finding a block's rotation and key.
constexpr int kBucketsEachThread = 8;
constexpr int kBucketsEachBlock = kBucketsEachThread * kBlockThreads;

struct Tensor {
  const void* data;
  Index first, end;
  ElementType type;
};

struct Sketching {
  const Tensor* tensors;
  Index count;
  Index first_block, end_block, blocks_each;
  int width;
  std::uint64_t seed;
};

/// Adds the part of a tensor that lies in the sketch's block from parameter `start` on.
template <class T>
__device__ void add_buckets(const Tensor& tensor, Index start, const SketchBlock& block, int width,
                            int first_bucket, double (&sums)[kBucketsEachThread]) {
  const auto begin = static_cast<int>(std::max<Index>(tensor.first - start, 0));
  const auto end = static_cast<int>(std::min<Index>(tensor.end - start, width));
  const T* values = static_cast<const T*>(tensor.data) + (start + begin - tensor.first);
  T loaded[kBucketsEachThread];
#pragma unroll
  for (int at = 0; at < kBucketsEachThread; ++at) {
    int offset = first_bucket + at * kBlockThreads - static_cast<int>(block.rotation);
    if (offset < 0) offset += width;
    loaded[at] = offset >= begin && offset < end ? values[offset - begin] : T{};
  }
#pragma unroll
  for (int at = 0; at < kBucketsEachThread; ++at)
    sums[at] += signed_by(block.sign_bit(first_bucket + at * kBlockThreads), loaded[at]);
}

/// A row of thread blocks sums a run of the sketch's blocks into its own row of `parts`.
__global__ void __launch_bounds__(kBlockThreads)
    sketch_kernel(Sketching job, DeviceMatrix<double> parts) {
  const auto first_bucket = static_cast<int>(blockIdx.x * kBucketsEachBlock + threadIdx.x);
  if (first_bucket >= job.width) return;
  const Index begin = job.first_block + blockIdx.y * job.blocks_each;
  const Index end = std::min(job.end_block, begin + job.blocks_each);
  Index next = 0;
  for (Index last = job.count; next < last;) {
    const Index middle = (next + last) / 2;
    if (job.tensors[middle].end <= begin * job.width) {
      next = middle + 1;
    } else {
      last = middle;
    }
  }
  double sums[kBucketsEachThread] = {};
  for (; next < job.count && job.tensors[next].first < end * job.width; ++next) {
    const Tensor tensor = job.tensors[next];
    for (Index number = std::max(begin, tensor.first / job.width);
         number < end && number * job.width < tensor.end; ++number) {
      const SketchBlock block(job.seed, number, job.width);
      const auto add = [&](auto type) {
        add_buckets<decltype(type)>(tensor, number * job.width, block, job.width, first_bucket,
                                    sums);
      };
      if (is_wide(tensor.type)) {
        tensor.type == ElementType::float64 ? add(double{}) : add(float{});
      } else {
        tensor.type == ElementType::float16 ? add(Float16{}) : add(Bfloat16{});
      }
    }
  }
#pragma unroll
  for (int at = 0; at < kBucketsEachThread; ++at) {
    const int bucket = first_bucket + at * kBlockThreads;
    if (bucket < job.width) parts(blockIdx.y, bucket) = sums[at];
  }
}

}  // namespace

void CudaBackend::add_sketch(std::span<const Parameters> tensors, std::uint64_t seed,
                             MatrixView sums) {
  constexpr Index kThreadBlocks = 4096;
  if (tensors.empty()) return;
  const ProfileRange range("sketch");
  std::vector<Tensor> table;
  for (const auto& [values, first] : tensors)
    table.push_back({values.data, first, first + values.cols, values.type});
  const Index words = std::ssize(table) * Index{sizeof(Tensor) / sizeof(double)};
  const Array placed = upload(*this, ConstMatrixView{table.data(), 1, words, words});

  const Index width = sums.cols;
  const Index first_block = table.front().first / width;
  const Index end_block = ceil_div(table.back().end, width);
  const Index across = ceil_div(width, kBucketsEachBlock);
  const Index blocks_each = ceil_div(end_block - first_block, ceil_div(kThreadBlocks, across));
  const Index runs = ceil_div(end_block - first_block, blocks_each);
  launch(stream(), sketch_kernel, {across, runs},
         Sketching{static_cast<const Tensor*>(placed.data), std::ssize(table), first_block,
                   end_block, blocks_each, static_cast<int>(width), seed},
         DeviceMatrix<double>{workspace_.values(), width});
  for_each_entry(stream(), 1, width,
                 AddPartialSums<double>{
                     {workspace_.values(), width}, runs, width, true, device_matrix<double>(sums)});
}

}  // namespace gramscope::detail
