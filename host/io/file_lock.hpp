#pragma once

#include <filesystem>

#include "io/descriptor.hpp"

namespace gramscope::detail {

/// An exclusive `flock` on a regular file that is open for writing, which is the form that NFS and
/// Lustre carry between nodes. A forked child does not inherit it.
class FileLock {
 public:
  /// Creates the file if need be. Throws `std::system_error`, with `EWOULDBLOCK` if it is locked. A
  /// file system without locks is used all the same.
  explicit FileLock(const std::filesystem::path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  /// Empty in a forked child.
  const Descriptor& descriptor() const { return descriptor_; }

 private:
  Descriptor descriptor_;
};

}  // namespace gramscope::detail
