#include <algorithm>
#include <mutex>
#include <vector>

#include "device.cuh"
#include "pinned.cuh"

namespace gramscope::detail {
namespace {

struct Allocation {
  int device;
  std::size_t bytes;
  void* data;
  bool idle;
};

struct PinnedPool {
  std::mutex mutex;
  std::vector<Allocation> all;

  template <class Which>
  void free_idle(const Which& which) {
    std::erase_if(all, [&](const Allocation& allocation) {
      if (!allocation.idle || !which(allocation)) return false;
      const DeviceGuard current(allocation.device);
      static_cast<void>(cudaFreeHost(allocation.data));
      return true;
    });
  }
};

/// Never destroyed, because a static context may outlive it.
PinnedPool& pinned_pool() {
  static auto* const pool = new PinnedPool;
  return *pool;
}

}  // namespace

PinnedBuffer::PinnedBuffer(int device, std::size_t bytes) {
  PinnedPool& pool = pinned_pool();
  const std::scoped_lock guard(pool.mutex);
  const auto found = std::ranges::find_if(pool.all, [&](const Allocation& allocation) {
    return allocation.idle && allocation.device == device && allocation.bytes >= bytes;
  });
  if (found != pool.all.end()) {
    found->idle = false;
    data_ = found->data;
    return;
  }
  // The idle ones are all too small, and the new one will serve in their place.
  pool.free_idle([&](const Allocation& allocation) { return allocation.device == device; });
  check(cudaHostAlloc(&data_, bytes, cudaHostAllocDefault), "allocate pinned host memory");
  pool.all.push_back({device, bytes, data_, false});
}

PinnedBuffer::~PinnedBuffer() {
  PinnedPool& pool = pinned_pool();
  const std::scoped_lock guard(pool.mutex);
  std::ranges::find(pool.all, data_, &Allocation::data)->idle = true;
}

void trim_pinned_buffers() {
  PinnedPool& pool = pinned_pool();
  const std::scoped_lock guard(pool.mutex);
  pool.free_idle([](const Allocation&) { return true; });
}

}  // namespace gramscope::detail
