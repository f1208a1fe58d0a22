// Random access to the bytes of a file, or of something inside one.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "gramscope/matrix.hpp"
#include "io/descriptor.hpp"

namespace gramscope::detail {

class Bytes {
 public:
  Bytes(std::string name, Index size) : name_(std::move(name)), size_(size) {}
  virtual ~Bytes() = default;

  /// For errors: a path, or PATH:MEMBER.
  const std::string& name() const { return name_; }
  /// For results, which get shared: the same without the folders above the file.
  std::string short_name() const;
  Index size() const { return size_; }

  /// Safe on several threads at once. Throws `invalid_input` for a range past the end.
  void read(Index offset, Index count, void* out) const;
  std::string text(Index offset, Index count) const;
  /// Up to `count` bytes from the start.
  std::string head(Index count) const { return text(0, count < size_ ? count : size_); }
  /// Frees whatever is held only to make the next read quick.
  virtual void release_buffers() const {}
  /// False where a read that goes back, or each single read, is slow.
  virtual bool seeks_quickly() const { return true; }
  /// Throws `unusable_path` if the file behind it was written to since it was opened.
  virtual void check_unchanged() const {}
  /// Throws as `read` would.
  void require(Index offset, Index count) const;

 private:
  virtual void fetch(Index offset, Index count, void* out) const = 0;

  std::string name_;
  Index size_;
};

using SharedBytes = std::shared_ptr<const Bytes>;

/// Read-only. Any number may exist at once: beyond half the limit on open files, they open anew for
/// each read. Throws `unusable_path`.
SharedBytes open_file(const std::filesystem::path& path);

SharedBytes bytes_of_descriptor(std::string name, Descriptor descriptor, Index size);
SharedBytes bytes_in_memory(std::string name, std::string contents);
/// Without a copy.
SharedBytes borrowed_bytes(std::string name, std::string_view contents);

/// The file and the key of FILE:KEY. A path that exists as it stands has no key.
std::pair<std::filesystem::path, std::string> split_key(const std::filesystem::path& path);

/// Throws `invalid_input` for the small text that Git LFS leaves in place of a file.
void reject_lfs_pointer(const Bytes& bytes);

/// An unsigned integer of `count` bytes in either order.
std::uint64_t little_endian(const char* bytes, int count);
std::uint64_t big_endian(const char* bytes, int count);

}  // namespace gramscope::detail
