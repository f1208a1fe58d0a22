#include <list>
#include <mutex>

#include "handles.cuh"

namespace gramscope::detail {
namespace {

struct HandlePool {
  std::mutex mutex;
  std::list<Handles> idle, in_use;
};

/// Never destroyed, because a static context may outlive it.
HandlePool& handle_pool() {
  static auto* const all = new HandlePool;
  return *all;
}

}  // namespace

PooledHandles acquire_handles(int device) {
  auto& [mutex, idle, in_use] = handle_pool();
  const std::scoped_lock guard(mutex);
  auto found = idle.begin();
  while (found != idle.end() && found->device != device) ++found;
  if (found == idle.end()) found = idle.insert(found, Handles{device});
  in_use.splice(in_use.end(), idle, found);
  return PooledHandles(&*found);
}

void release_handles(Handles* handles) noexcept {
  auto& [mutex, idle, in_use] = handle_pool();
  const std::scoped_lock guard(mutex);
  auto found = in_use.begin();
  while (&*found != handles) ++found;
  idle.splice(idle.end(), in_use, found);
}

}  // namespace gramscope::detail
