#include "io/file_lock.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <mutex>
#include <set>

namespace gramscope::detail {
namespace {

/// A lock lasts while any process has its descriptor, so a child closes its copies at once.
struct HeldLocks {
  std::mutex mutex;
  std::set<Descriptor*> descriptors;

  static HeldLocks& all() {
    static auto* const held = [] {
      pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); },
                     [] {
                       for (Descriptor* descriptor : all().descriptors) *descriptor = Descriptor();
                       all().mutex.unlock();
                     });
      return new HeldLocks;
    }();
    return *held;
  }
};

}  // namespace

FileLock::FileLock(const std::filesystem::path& path) {
  const std::scoped_lock guard(HeldLocks::all().mutex);
  descriptor_ = Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!descriptor_) throw std::system_error(errno, std::generic_category());
  const bool taken = flock(descriptor_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  // The last holder may have removed the file since it was opened.
  struct stat opened{}, named{};
  if (taken || fstat(descriptor_.get(), &opened) != 0 || stat(path.c_str(), &named) != 0 ||
      opened.st_ino != named.st_ino)
    throw std::system_error(EWOULDBLOCK, std::generic_category());
  HeldLocks::all().descriptors.insert(&descriptor_);
}

FileLock::~FileLock() {
  const std::scoped_lock guard(HeldLocks::all().mutex);
  HeldLocks::all().descriptors.erase(&descriptor_);
  // A child that is just being forked or spawned may still have its copy.
  if (descriptor_) flock(descriptor_.get(), LOCK_UN);
}

}  // namespace gramscope::detail
