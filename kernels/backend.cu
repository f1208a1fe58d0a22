// Memory, streams and copies.
#include "backend.cuh"
#include "pinned.cuh"

namespace gramscope::detail {
namespace {

/// Copies run on a stream of their own, so that one panel's copy overlaps the last one's kernels.
class CudaUploader : public Uploader {
 public:
  CudaUploader(CudaBackend& backend, int device, Index bytes) : compute_(backend.stream()) {
    for (Slot& slot : slots_) {
      slot.host.emplace(device, bytes);
      slot.device = Array(backend, 1, ceil_div(bytes, 8));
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
    Event copied = make_event();
    Event vacant = make_event();
  };

  cudaStream_t compute_;
  Stream copies_ = make_stream();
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

CudaBackend::CudaBackend(int device, const ContextOptions& options)
    : ordinal_(device), allocator_(options.allocator), adopts_device_(options.adopt_device) {
  enter();
  try {
    open(options.stream);
  } catch (...) {
    close();
    leave();
    throw;
  }
  leave();
}

void CudaBackend::open(std::optional<void*> callers_stream) {
  device_ = &open_device(ordinal_);
  resources_ = std::make_unique<Resources>();
  if (!callers_stream) resources_->own_stream = make_stream();
  stream_ =
      callers_stream ? static_cast<cudaStream_t>(*callers_stream) : resources_->own_stream.get();
  resources_->paces = {make_event(), make_event()};
  resources_->peeks = make_stream();
  resources_->peekable = make_event();
  resources_->libraries = borrow_libraries(ordinal_);
  if (blas() == nullptr) check(cublasCreate(&resources_->libraries->blas), "start cuBLAS");
  check(cublasSetStream(blas(), stream()), "set cuBLAS's stream");
  workspace_ = Array(*this, 1, kWorkspaceBytes / 8);
  // A GPU that this build has no code for fails here, while "auto" can still take the CPU.
  zero(cols_of(workspace_, 0, 1));
  wait();
}

void CudaBackend::close() noexcept {
  workspace_ = {};
  if (resources_ && resources_->libraries) static_cast<void>(cudaStreamSynchronize(stream()));
  resources_.reset();
}

CudaBackend::~CudaBackend() {
  const DeviceGuard current(ordinal_, !adopts_device_);
  close();
}

void CudaBackend::enter() {
  if (depth_++ > 0) return;
  const cudaError_t status = entered_.emplace(ordinal_, !adopts_device_).status();
  if (status != cudaSuccess) leave();
  check(status, "select the device");
}

void CudaBackend::leave() noexcept {
  if (--depth_ == 0) entered_.reset();
}

Index CudaBackend::free_memory() const {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measure free memory");
  if (device_->pool == nullptr) return static_cast<Index>(free);
  return static_cast<Index>(free) + pool_bytes(device_->pool, cudaMemPoolAttrReservedMemCurrent) -
         pool_bytes(device_->pool, cudaMemPoolAttrUsedMemCurrent);
}

void* CudaBackend::allocate_own(Index bytes) {
  void* memory = nullptr;
  check(device_->pool != nullptr ? cudaMallocFromPoolAsync(&memory, bytes, device_->pool, stream())
                                 : cudaMalloc(&memory, bytes),
        "allocate device memory");
  return memory;
}

void* CudaBackend::allocate(Index bytes) {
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

void CudaBackend::release(void* memory, Index bytes) noexcept {
  // An accumulator frees its arrays outside any call.
  const DeviceGuard current(ordinal_, !adopts_device_);
  if (allocator_.release) return allocator_.release(memory, bytes, stream());
  static_cast<void>(device_->pool != nullptr ? cudaFreeAsync(memory, stream()) : cudaFree(memory));
}

std::shared_ptr<void> CudaBackend::allocate_shared(Index bytes) {
  return {allocate_own(bytes), [ordinal = ordinal_](void* memory) {
            const DeviceGuard current(ordinal);
            // Work on any stream may still read it, and for a pool's memory `cudaFree` does not
            // wait.
            static_cast<void>(cudaDeviceSynchronize());
            static_cast<void>(cudaFree(memory));
          }};
}

std::unique_ptr<Uploader> CudaBackend::make_uploader(Index slot_bytes) {
  return std::make_unique<CudaUploader>(*this, ordinal_, slot_bytes);
}

void CudaBackend::wait() { check(cudaStreamSynchronize(stream()), "finish its work"); }

void CudaBackend::pace() {
  auto& [older, newer] = resources_->paces;
  std::swap(older, newer);
  check(cudaEventRecord(newer.get(), stream()), "record an event");
  check(cudaEventSynchronize(older.get()), "finish its work");
}

void CudaBackend::copy(ConstMatrixView from, MatrixView to) {
  if (to.rows == 0 || to.cols == 0) return;
  queue_copy(stream(), from, to);
  if (from.space == MemorySpace::host || to.space == MemorySpace::host) wait();
}

void CudaBackend::peek(ConstMatrixView from, MatrixView to,
                       const std::function<void()>& meanwhile) {
  check(cudaEventRecord(resources_->peekable.get(), stream()), "record an event");
  meanwhile();
  // A copy to pageable memory blocks the host, so it comes last, on a stream of its own.
  cudaStream_t beside = resources_->peeks.get();
  check(cudaStreamWaitEvent(beside, resources_->peekable.get(), 0), "order a copy");
  queue_copy(beside, from, to);
  check(cudaStreamSynchronize(beside), "finish a copy");
}

}  // namespace gramscope::detail
