// The part of Thrust that the kernels use. nvcc checks the same calls against the real one.
#pragma once

#include <stdexcept>

#include "emulator.hpp"

namespace thrust {

struct system_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class T>
struct counting_iterator {
  explicit counting_iterator(T start) : value(start) {}
  counting_iterator operator+(T distance) const { return counting_iterator(value + distance); }
  T value;
};

namespace cuda {

template <class Allocator>
struct policy {
  policy on(cudaStream_t other) const { return {allocator, other}; }
  Allocator* allocator;
  cudaStream_t stream;
};

template <class Allocator>
policy<Allocator> par(Allocator& allocator) {
  return {&allocator, nullptr};
}

}  // namespace cuda

template <class Allocator, class T, class Transform, class Sum, class Add>
Sum transform_reduce(cuda::policy<Allocator> policy, counting_iterator<T> first,
                     counting_iterator<T> last, Transform transform, Sum total, Add add) {
  constexpr int kScratchBytes = 1024;
  char* scratch = policy.allocator->allocate(kScratchBytes);
  emulator::require_device_memory(scratch, kScratchBytes, "Thrust's scratch");
  emulator::reject_host_pointers(&transform, sizeof transform);
  emulator::enqueue(policy.stream, [&] {
    for (int at = 0; at < kScratchBytes; ++at) scratch[at] = '\xFF';
    for (T index = last.value; index-- > first.value;) total = add(total, transform(index));
  });
  cudaStreamSynchronize(policy.stream);
  policy.allocator->deallocate(scratch, kScratchBytes);
  return total;
}

}  // namespace thrust
