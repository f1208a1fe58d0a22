// Pinned host memory. The driver is slow to give it, and synchronises the device to take it back,
// so buffers are kept for later calls.
#pragma once

#include <cstddef>

namespace gramscope::detail {

class PinnedBuffer {
 public:
  /// The GPU that will use it must be current. No work may use it any more when it is destroyed.
  PinnedBuffer(int device, std::size_t bytes);
  PinnedBuffer(const PinnedBuffer&) = delete;
  PinnedBuffer& operator=(const PinnedBuffer&) = delete;
  ~PinnedBuffer();

  void* data() const { return data_; }

 private:
  void* data_ = nullptr;
};

/// Frees the buffers that nobody uses.
void trim_pinned_buffers();

}  // namespace gramscope::detail
