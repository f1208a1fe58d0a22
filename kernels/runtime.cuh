#pragma once

#include <optional>

#include "backend/array.hpp"
#include "buffers.cuh"
#include "device.cuh"
#include "gramscope/context.hpp"

namespace gramscope::detail {

/// One GPU's memory, and the stream that all of a context's work is queued on.
class CudaRuntime final : public Runtime {
 public:
  CudaRuntime(int ordinal, const ContextOptions& options);
  ~CudaRuntime() override;

  MemorySpace space() const override { return MemorySpace::device; }
  void* native_stream() const override { return stream_; }
  void enter() override;
  void leave() noexcept override;
  Index free_memory() const override;
  void* allocate(Index bytes) override;
  void release(void* memory, Index bytes) noexcept override;
  std::shared_ptr<void> allocate_shared(Index bytes) override;
  void copy(ConstMatrixView from, MatrixView to) override;
  void copy_all(std::span<const Copy> copies) override;
  void copy_after(Event& event, ConstMatrixView from, MatrixView to) override;
  std::unique_ptr<Uploader> make_uploader(Index slot_bytes) override;
  std::unique_ptr<Event> make_event() override;
  void synchronize() override;

  const Device& device() const { return *device_; }
  cudaStream_t stream() const { return stream_; }
  /// Selects the GPU outside any call, and does not throw.
  DeviceGuard guard() const noexcept { return DeviceGuard(ordinal_, !adopts_device_); }

 private:
  void* allocate_own(Index bytes);
  /// Room for a host matrix in the staging buffer, until the stream is next waited for.
  MatrixView staging_for(ConstMatrixView like);

  int ordinal_;
  const Device* device_ = nullptr;
  Allocator allocator_;
  bool adopts_device_;
  CudaStream own_stream_;
  cudaStream_t stream_ = nullptr;
  CudaStream side_stream_;  ///< For `copy_after`.
  /// Small copies go through it, since those of pageable memory would each wait for the stream.
  std::optional<CachedBuffer> staging_;
  Index staged_bytes_ = 0;
  std::optional<DeviceGuard> entered_;
  int depth_ = 0;
};

}  // namespace gramscope::detail
