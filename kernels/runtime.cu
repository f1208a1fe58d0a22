#include "runtime.cuh"

#include "pinned.cuh"

namespace gramscope::detail {
namespace {

struct StreamEvent : Event {
  explicit StreamEvent(cudaStream_t on) : stream(on) {}
  void record() override { check(cudaEventRecord(event.get(), stream), "record an event"); }
  void synchronize() override { check(cudaEventSynchronize(event.get()), "finish its work"); }

  cudaStream_t stream;
  CudaEvent event = create_event();
};

/// Copies run on a stream of their own, so that one panel's copy overlaps the last one's kernels.
class CudaUploader : public Uploader {
 public:
  CudaUploader(CudaRuntime& runtime, int device, Index bytes) : compute_(runtime.stream()) {
    for (Slot& slot : slots_) {
      slot.host.emplace(device, bytes);
      slot.device = Array(runtime, 1, ceil_div(bytes, 8));
    }
    // The buffers exist only from this point of the compute stream on.
    check(cudaEventRecord(slots_[0].vacant.get(), compute_), "record an event");
    check(cudaEventRecord(slots_[1].vacant.get(), compute_), "record an event");
  }
  ~CudaUploader() override { static_cast<void>(cudaStreamSynchronize(copies_.get())); }

  void* host_buffer(int index) override {
    check(cudaEventSynchronize(slots_[index].copied.get()), "finish an upload");
    return slots_[index].host->data();
  }

  ConstMatrixView upload(int index, ConstMatrixView filled) override {
    // Whatever uses the previous panel has been queued by now.
    check(cudaEventRecord(slots_[previous_].vacant.get(), compute_), "record an event");
    previous_ = index;
    const Slot& slot = slots_[index];
    check(cudaStreamWaitEvent(copies_.get(), slot.vacant.get(), 0), "order an upload");
    check(cudaMemcpyAsync(slot.device.data, filled.data,
                          filled.rows * filled.stride * size_of(filled.type),
                          cudaMemcpyHostToDevice, copies_.get()),
          "upload a panel");
    check(cudaEventRecord(slot.copied.get(), copies_.get()), "record an event");
    check(cudaStreamWaitEvent(compute_, slot.copied.get(), 0), "order an upload");
    filled.data = slot.device.data;
    filled.space = MemorySpace::device;
    return filled;
  }

 private:
  struct Slot {
    std::optional<PinnedBuffer> host;
    Array device;
    CudaEvent copied = create_event();
    CudaEvent vacant = create_event();
  };

  cudaStream_t compute_;
  CudaStream copies_ = create_stream();
  std::array<Slot, 2> slots_;
  int previous_ = 0;
};

Index pool_bytes(cudaMemPool_t pool, cudaMemPoolAttr which) {
  std::uint64_t bytes = 0;
  check(cudaMemPoolGetAttribute(pool, which, &bytes), "measure free memory");
  return static_cast<Index>(bytes);
}

cudaMemcpyKind direction(MemorySpace from, MemorySpace to) {
  if (from == MemorySpace::host) {
    return to == MemorySpace::host ? cudaMemcpyHostToHost : cudaMemcpyHostToDevice;
  }
  return to == MemorySpace::host ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice;
}

void queue_copy(cudaStream_t stream, ConstMatrixView from, MatrixView to) {
  const cudaMemcpyKind kind = direction(from.space, to.space);
  const Index size = size_of(to.type);
  if (to.rows == 1 || (from.stride == to.cols && to.stride == to.cols)) {
    check(cudaMemcpyAsync(to.data, from.data, to.rows * to.cols * size, kind, stream), "copy");
  } else if (std::max(from.stride, to.stride) * size <= INT32_MAX) {
    check(cudaMemcpy2DAsync(to.data, to.stride * size, from.data, from.stride * size,
                            to.cols * size, to.rows, kind, stream),
          "copy");
  } else {
    // A 2D copy takes no pitch of 2 GiB or more.
    for (Index row = 0; row < to.rows; ++row)
      queue_copy(stream, rows_of(from, row, 1), rows_of(to, row, 1));
  }
}

}  // namespace

CudaRuntime::CudaRuntime(int ordinal, const ContextOptions& options)
    : ordinal_(ordinal), allocator_(options.allocator), adopts_device_(options.adopt_device) {
  const DeviceGuard current = guard();
  check(current.status(), "select the device");
  device_ = &open_device(ordinal_);
  if (!options.stream) own_stream_ = create_stream();
  stream_ = options.stream ? static_cast<cudaStream_t>(*options.stream) : own_stream_.get();
  side_stream_ = create_stream();
}

CudaRuntime::~CudaRuntime() {
  const DeviceGuard current = guard();
  side_stream_.reset();
  own_stream_.reset();
}

void CudaRuntime::enter() {
  if (depth_++ > 0) return;
  const cudaError_t status = entered_.emplace(ordinal_, !adopts_device_).status();
  if (status != cudaSuccess) leave();
  check(status, "select the device");
}

void CudaRuntime::leave() noexcept {
  if (--depth_ == 0) entered_.reset();
}

Index CudaRuntime::free_memory() const {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measure free memory");
  if (device_->pool == nullptr) return static_cast<Index>(free);
  return static_cast<Index>(free) + pool_bytes(device_->pool, cudaMemPoolAttrReservedMemCurrent) -
         pool_bytes(device_->pool, cudaMemPoolAttrUsedMemCurrent);
}

void* CudaRuntime::allocate_own(Index bytes) {
  void* memory = nullptr;
  check(device_->pool != nullptr ? cudaMallocFromPoolAsync(&memory, bytes, device_->pool, stream())
                                 : cudaMalloc(&memory, bytes),
        "allocate device memory");
  return memory;
}

void* CudaRuntime::allocate(Index bytes) {
  if (!allocator_.allocate) return allocate_own(bytes);
  void* memory = nullptr;
  try {
    memory = allocator_.allocate(bytes, stream());
  } catch (const std::bad_alloc&) {
    memory = nullptr;
  }
  if (memory != nullptr) return memory;
  fail_on_gpu(true, "allocate device memory",
              "the caller's allocator refused " + std::to_string(bytes) + " bytes");
}

void CudaRuntime::release(void* memory, Index bytes) noexcept {
  // An accumulator frees its arrays outside any call.
  const DeviceGuard current = guard();
  if (allocator_.release) return allocator_.release(memory, bytes, stream());
  static_cast<void>(device_->pool != nullptr ? cudaFreeAsync(memory, stream()) : cudaFree(memory));
}

std::shared_ptr<void> CudaRuntime::allocate_shared(Index bytes) {
  return {allocate_own(bytes), [ordinal = ordinal_](void* memory) {
            const DeviceGuard current(ordinal);
            // Work on any stream may still read it, and for a pool's memory `cudaFree` does not
            // wait.
            static_cast<void>(cudaDeviceSynchronize());
            static_cast<void>(cudaFree(memory));
          }};
}

std::unique_ptr<Uploader> CudaRuntime::make_uploader(Index slot_bytes) {
  return std::make_unique<CudaUploader>(*this, ordinal_, slot_bytes);
}

std::unique_ptr<Event> CudaRuntime::make_event() { return std::make_unique<StreamEvent>(stream()); }

void CudaRuntime::synchronize() { check(cudaStreamSynchronize(stream()), "finish its work"); }

void CudaRuntime::copy(ConstMatrixView from, MatrixView to) {
  copy_all(std::array{Copy{from, to}});
}

void CudaRuntime::copy_all(std::span<const Copy> copies) {
  bool uses_host_memory = false;
  for (const auto& [from, to] : copies) {
    if (to.rows == 0 || to.cols == 0) continue;
    queue_copy(stream(), from, to);
    uses_host_memory |= from.space == MemorySpace::host || to.space == MemorySpace::host;
  }
  if (uses_host_memory) synchronize();
}

void CudaRuntime::copy_after(Event& event, ConstMatrixView from, MatrixView to) {
  cudaStream_t side = side_stream_.get();
  check(cudaStreamWaitEvent(side, static_cast<StreamEvent&>(event).event.get(), 0), "order a copy");
  queue_copy(side, from, to);
  check(cudaStreamSynchronize(side), "finish a copy");
}

}  // namespace gramscope::detail
