// Included by force ahead of an unchanged .cu file, so that a C++ compiler takes it.
#pragma once

// One block runs at a time, so a module's thread-local storage can be its shared memory.
#define __shared__ thread_local
#define __launch_bounds__(...)
#define QUALIFIERS static inline

#include <cmath>
#include <tuple>

#include "emulator.hpp"

#pragma GCC visibility push(default)
extern const uint3 threadIdx, blockIdx;
extern const dim3 blockDim, gridDim;
#pragma GCC visibility pop

namespace emulator {

/// Thread-local storage exists only once it has been used, and must exist to be filled with NaN.
[[maybe_unused]] static void touch_shared_memory() {
  [[maybe_unused]] thread_local volatile char anchor;
  anchor = 0;
}

template <class... Parameters, class... Arguments>
cudaError_t launch_kernel(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                          Arguments&&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  std::tuple<Parameters...> copies(std::forward<Arguments>(arguments)...);
#if __has_builtin(__builtin_clear_padding)
  // Padding holds leftovers of the stack, which can look like host pointers.
  std::apply([](auto&... copy) { (__builtin_clear_padding(&copy), ...); }, copies);
#endif
  std::apply(
      [](const auto&... copy) {
        (reject_host_pointers(static_cast<const void*>(&copy), sizeof copy), ...);
      },
      copies);
  return launch(*config, {reinterpret_cast<const void*>(kernel),
                          [kernel, copies] { std::apply(kernel, copies); }, touch_shared_memory});
}

}  // namespace emulator

#define cudaLaunchKernelEx ::emulator::launch_kernel
// The C library declares these names for itself, so they cannot be functions here.
#define __log2f(x) log2f(x)
#define __sinf(x) sinf(x)
#define __cosf(x) cosf(x)
#define rsqrtf(x) (1 / sqrtf(x))
#define __syncthreads() ::emulator::block_barrier(__LINE__)

template <class Words>
void __stwb(Words* to, Words words) {
  if (reinterpret_cast<std::uintptr_t>(to) % sizeof words != 0)
    emulator::fault("a misaligned store");
  *to = words;
}

inline double __shfl_down_sync(unsigned mask, double value, unsigned distance) {
  return emulator::shuffle(mask, value, emulator::lane() + distance);
}

inline double __shfl_xor_sync(unsigned mask, double value, unsigned bits) {
  return emulator::shuffle(mask, value, emulator::lane() ^ bits);
}
