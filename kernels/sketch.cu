// The sparse sign sketch. Traffic: one coalesced read of the parameters.
#include "backend.cuh"
#include "partial_sums.cuh"

namespace gramscope::detail {
namespace {

/// A thread sums one bucket over every `groups`-th block.
template <class T>
struct SumBucket {
  const T* values;
  Index first, end, first_block, groups, width;
  std::uint64_t seed;
  double* parts;

  __device__ void operator()(Index group, Index bucket) const {
    double sum = 0;
    for (Index number = first_block + group; number * width < end; number += groups) {
      const SketchBlock block(seed, number, width);
      const Index at =
          number * width + bucket - block.rotation + (bucket < block.rotation ? width : 0);
      if (at < first || at >= end) continue;
      sum += signed_by(block.sign_bit(static_cast<std::uint32_t>(bucket)), values[at - first]);
    }
    parts[group * width + bucket] = sum;
  }
};

}  // namespace

void CudaBackend::add_sketch(ConstMatrixView vector, Index first, std::uint64_t seed,
                             MatrixView sums) {
  const ProfileRange range("sketch");
  const Index width = sums.cols;
  const Index groups = std::min(ceil_div(kResidentThreads, width), ceil_div(vector.cols, width));
  with_type(vector.type, [&]<class T>(T) {
    for_each_entry(stream(), groups, width,
                   SumBucket<T>{vector.row<T>(0), first, first + vector.cols, first / width, groups,
                                width, seed, workspace_.values()});
  });
  for_each_entry(stream(), 1, width,
                 AddPartialSums<double>{
                     {workspace_.values(), width}, groups, width, true, plane_of<double>(sums)});
}

}  // namespace gramscope::detail
