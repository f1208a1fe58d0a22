// The sparse sign sketch. Threads share out the buckets, so the order of additions is fixed.
#include "cpu/backend.hpp"
#include "cpu/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sketch.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {

template <class T>
void add_signed(const SketchBlock block, const T* HWY_RESTRICT values, Index bucket, Index count,
                double* HWY_RESTRICT sums) {
  auto counter = static_cast<std::uint32_t>(bucket);
  for (Index at = 0; at < count; ++at, ++counter) {
    sums[at] += signed_by(block.sign_bit(counter), values[at]);
  }
}

void add_to_buckets(ConstMatrixView vector, Index first, std::uint64_t seed, Index low, Index high,
                    MatrixView sums) {
  const Index width = sums.cols;
  const Index end = first + vector.cols;
  for (Index start = first / width * width; start < end; start += width) {
    const SketchBlock block(seed, start / width, width);
    // Before and after the rotation wraps, parameter i goes to bucket i + shift.
    for (const Index shift : {block.rotation - start, block.rotation - start - width}) {
      const Index from = std::max({first, start, low - shift});
      const Index to = std::min({end, start + width, high - shift});
      if (from >= to) continue;
      with_any_type(vector.type, [&]<class T>(T) {
        add_signed(block, vector.row<T>(0) + (from - first), from + shift, to - from,
                   sums.row<double>(0) + from + shift);
      });
    }
  }
}

}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(add_to_buckets);

void CpuBackend::add_sketch(std::span<const Parameters> tensors, std::uint64_t seed,
                            MatrixView sums) {
  Index total = 0;
  for (const Parameters& tensor : tensors) total += tensor.values.cols;
  const Index strip = round_up(ceil_div(sums.cols, runtime_.threads()), 64);
  for_each_strip(ceil_div(total, sums.cols), sums.cols, strip, [&](Index low, Index count) {
    for (const auto& [values, first] : tensors)
      HWY_DYNAMIC_DISPATCH(add_to_buckets)(values, first, seed, low, low + count, sums);
  });
}

}  // namespace gramscope::detail
#endif
