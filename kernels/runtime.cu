#include "runtime.cuh"

#include <cstring>

namespace gramscope::detail {
namespace {

constexpr Index kStagingBytes = Index{2} << 20;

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
      slot.host.emplace(BufferKind::pinned, device, bytes);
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
    std::optional<CachedBuffer> host;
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

/// In whole cache lines.
Index staging_bytes(ConstMatrixView view) {
  return round_up(view.rows * view.cols * size_of(view.type), 64);
}

void copy_on_host(ConstMatrixView from, MatrixView to) {
  for (Index row = 0; row < to.rows; ++row)
    std::memcpy(rows_of(to, row, 1).data, rows_of(from, row, 1).data, to.cols * size_of(to.type));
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
  staging_.emplace(BufferKind::pinned, ordinal_, kStagingBytes);
}

CudaRuntime::~CudaRuntime() {
  const DeviceGuard current = guard();
  if (staged_bytes_ > 0) static_cast<void>(cudaStreamSynchronize(stream()));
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
  free += idle_shared_bytes(ordinal_);
  if (device_->pool == nullptr) return static_cast<Index>(free);
  return static_cast<Index>(free) + pool_bytes(device_->pool, cudaMemPoolAttrReservedMemCurrent) -
         pool_bytes(device_->pool, cudaMemPoolAttrUsedMemCurrent);
}

void* CudaRuntime::allocate_own(Index bytes) {
  void* memory = nullptr;
  const auto attempt = [&] {
    return device_->pool != nullptr
               ? cudaMallocFromPoolAsync(&memory, bytes, device_->pool, stream())
               : cudaMalloc(&memory, bytes);
  };
  if (attempt() == cudaSuccess) return memory;
  static_cast<void>(cudaGetLastError());
  free_idle_shared_buffers(ordinal_);
  check(attempt(), "allocate device memory");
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
  const std::shared_ptr<CachedBuffer> buffer(new CachedBuffer(BufferKind::shared, ordinal_, bytes),
                                             [ordinal = ordinal_](const CachedBuffer* ended) {
                                               const DeviceGuard current(ordinal);
                                               // Work on any stream may still read it.
                                               static_cast<void>(cudaDeviceSynchronize());
                                               delete ended;
                                             });
  return {buffer, buffer->data()};
}

std::unique_ptr<Uploader> CudaRuntime::make_uploader(Index slot_bytes) {
  return std::make_unique<CudaUploader>(*this, ordinal_, slot_bytes);
}

std::unique_ptr<Event> CudaRuntime::make_event() { return std::make_unique<StreamEvent>(stream()); }

void CudaRuntime::synchronize() {
  check(cudaStreamSynchronize(stream()), "finish its work");
  staged_bytes_ = 0;
}

MatrixView CudaRuntime::staging_for(ConstMatrixView like) {
  char* const data = static_cast<char*>(staging_->data()) + staged_bytes_;
  staged_bytes_ += staging_bytes(like);
  return {data, like.rows, like.cols, like.cols, like.type, MemorySpace::host};
}

void CudaRuntime::copy(ConstMatrixView from, MatrixView to) {
  copy_all(std::array{Copy{from, to}});
}

void CudaRuntime::copy_all(std::span<const Copy> copies) {
  bool must_wait = false;
  std::vector<Copy> arriving;
  for (const auto& [from, to] : copies) {
    if (to.rows == 0 || to.cols == 0) continue;
    const bool from_host = from.space == MemorySpace::host;
    const bool to_host = to.space == MemorySpace::host;
    const bool staged = from_host != to_host && staged_bytes_ + staging_bytes(to) <= kStagingBytes;
    if (!staged) {
      queue_copy(stream(), from, to);
    } else if (from_host) {
      const MatrixView pinned = staging_for(from);
      copy_on_host(from, pinned);
      queue_copy(stream(), pinned, to);
    } else {
      const MatrixView pinned = staging_for(to);
      queue_copy(stream(), from, pinned);
      arriving.push_back({pinned, to});
    }
    must_wait |= to_host || (from_host && !staged);
  }
  if (must_wait) synchronize();
  for (const auto& [pinned, to] : arriving) copy_on_host(pinned, to);
}

void CudaRuntime::copy_after(Event& event, ConstMatrixView from, MatrixView to) {
  cudaStream_t side = side_stream_.get();
  check(cudaStreamWaitEvent(side, static_cast<StreamEvent&>(event).event.get(), 0), "order a copy");
  queue_copy(side, from, to);
  check(cudaStreamSynchronize(side), "finish a copy");
}

}  // namespace gramscope::detail
