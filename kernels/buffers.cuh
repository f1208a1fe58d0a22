// Memory that no stream-ordered pool can give. The driver is slow to allocate it, and synchronises
// the device to take it back, so buffers are kept for later calls.
#pragma once

#include <cstddef>

namespace gramscope::detail {

enum class BufferKind {
  pinned,  ///< On the host.
  /// On the device, where peer GPUs reach it once its user has enabled their access.
  shared,
};

class CachedBuffer {
 public:
  /// The GPU that will use it must be current. No work may use it any more when it is destroyed.
  CachedBuffer(BufferKind kind, int device, std::size_t bytes);
  CachedBuffer(const CachedBuffer&) = delete;
  CachedBuffer& operator=(const CachedBuffer&) = delete;
  ~CachedBuffer();

  void* data() const { return data_; }

 private:
  void* data_ = nullptr;
};

/// What the buffers that nobody uses take of a GPU's memory.
std::size_t idle_shared_bytes(int device);
void free_idle_shared_buffers(int device);
/// Of both kinds, and all GPUs.
void free_idle_buffers();

}  // namespace gramscope::detail
