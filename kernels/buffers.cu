#include <algorithm>
#include <mutex>
#include <vector>

#include "buffers.cuh"
#include "device.cuh"

namespace gramscope::detail {
namespace {

struct Allocation {
  BufferKind kind;
  int device;
  std::size_t bytes;
  void* data;
  bool in_use;

  bool is_idle(BufferKind of_kind, int on_device) const {
    return !in_use && kind == of_kind && device == on_device;
  }
};

struct BufferCache {
  std::mutex mutex;
  std::vector<Allocation> all;  ///< By ascending size.

  template <class Which>
  void free(const Which& which) {
    std::erase_if(all, [&](const Allocation& allocation) {
      if (!which(allocation)) return false;
      const DeviceGuard current(allocation.device);
      const auto release = allocation.kind == BufferKind::pinned ? cudaFreeHost : cudaFree;
      static_cast<void>(release(allocation.data));
      return true;
    });
  }
};

/// Never destroyed, because a static context may outlive it.
BufferCache& buffer_cache() {
  static auto* const cache = new BufferCache;
  return *cache;
}

void* allocate_from_driver(BufferKind kind, std::size_t bytes) {
  void* data = nullptr;
  if (kind == BufferKind::pinned) {
    check(cudaHostAlloc(&data, bytes, cudaHostAllocDefault), "allocate pinned host memory");
  } else if (cudaMalloc(&data, bytes) != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    // A pool gives back only what finished work has freed.
    check(cudaDeviceSynchronize(), "finish its work");
    trim_pools();
    check(cudaMalloc(&data, bytes), "allocate device memory");
  }
  return data;
}

}  // namespace

CachedBuffer::CachedBuffer(BufferKind kind, int device, std::size_t bytes) {
  BufferCache& cache = buffer_cache();
  const std::scoped_lock guard(cache.mutex);
  const auto is_idle = [&](const Allocation& other) { return other.is_idle(kind, device); };
  const auto large_enough = [&] {
    return std::ranges::lower_bound(cache.all, bytes, {}, &Allocation::bytes);
  };
  const auto found = std::find_if(large_enough(), cache.all.end(), is_idle);
  // A small result may live long, and must not hold on to a large buffer.
  if (found != cache.all.end() && (kind == BufferKind::pinned || found->bytes <= 2 * bytes)) {
    found->in_use = true;
    data_ = found->data;
    return;
  }
  // None of the idle ones suits, and the new one will serve in their place.
  cache.free(is_idle);
  data_ = allocate_from_driver(kind, bytes);
  cache.all.insert(large_enough(), {kind, device, bytes, data_, true});
}

CachedBuffer::~CachedBuffer() {
  BufferCache& cache = buffer_cache();
  const std::scoped_lock guard(cache.mutex);
  std::ranges::find(cache.all, data_, &Allocation::data)->in_use = false;
}

std::size_t idle_shared_bytes(int device) {
  BufferCache& cache = buffer_cache();
  const std::scoped_lock guard(cache.mutex);
  std::size_t bytes = 0;
  for (const Allocation& allocation : cache.all) {
    if (allocation.is_idle(BufferKind::shared, device)) bytes += allocation.bytes;
  }
  return bytes;
}

void free_idle_shared_buffers(int device) {
  BufferCache& cache = buffer_cache();
  const std::scoped_lock guard(cache.mutex);
  cache.free([&](const Allocation& buffer) { return buffer.is_idle(BufferKind::shared, device); });
}

void free_idle_buffers() {
  BufferCache& cache = buffer_cache();
  const std::scoped_lock guard(cache.mutex);
  cache.free([](const Allocation& buffer) { return !buffer.in_use; });
}

}  // namespace gramscope::detail
