#include <list>
#include <mutex>

#include "libraries.cuh"

namespace gramscope::detail {
namespace {

struct Shelf {
  std::mutex mutex;
  std::list<Libraries> idle, lent;
};

/// Never destroyed, because a static context may outlive it.
Shelf& shelf() {
  static auto* const all = new Shelf;
  return *all;
}

}  // namespace

BorrowedLibraries borrow_libraries(int device) {
  auto& [mutex, idle, lent] = shelf();
  const std::scoped_lock guard(mutex);
  auto found = idle.begin();
  while (found != idle.end() && found->device != device) ++found;
  if (found == idle.end()) found = idle.insert(found, Libraries{device});
  lent.splice(lent.end(), idle, found);
  return BorrowedLibraries(&*found);
}

void return_libraries(Libraries* libraries) noexcept {
  auto& [mutex, idle, lent] = shelf();
  const std::scoped_lock guard(mutex);
  auto found = lent.begin();
  while (&*found != libraries) ++found;
  idle.splice(idle.end(), lent, found);
}

}  // namespace gramscope::detail
