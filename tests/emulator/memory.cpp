// Device memory: pages that the host cannot touch, with a guard page behind each allocation and a
// pattern in the slack around it. Addresses are never reused, so use after free faults too.
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <list>
#include <map>
#include <span>

#include "emulator.hpp"

/// Only the accounts of a pool: its allocations are as fresh as any other.
struct CUmemPoolHandle_st {
  std::uint64_t threshold = 0;
  std::uint64_t reserved = 0;
  std::uint64_t used = 0;
  std::map<void*, std::size_t> sizes;

  void trim_to(std::uint64_t kept) { reserved = std::max(used, std::min(reserved, kept)); }
};

namespace emulator {
namespace {

constexpr std::size_t kCapacity = std::size_t{1} << 30;
constexpr std::size_t kAddressSpace = std::size_t{1} << 38;
constexpr std::size_t kAlignment = 256;
constexpr char kSlackPattern = 0x5A;

struct Allocation {
  std::span<char> pages;
  std::span<char> bytes;

  std::span<char> slack_before() const {
    return {std::max(pages.data(), bytes.data() - kAlignment), bytes.data()};
  }
  std::span<char> slack_after() const {
    return {bytes.data() + bytes.size(), pages.data() + pages.size()};
  }
  void protect(bool open) const {
    mprotect(pages.data(), pages.size(), open ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
};

char* arena = nullptr;
std::size_t arena_used = 0;
std::size_t allocated = 0;
std::list<CUmemPoolHandle_st> pools;
int accesses = 0;
std::map<const char*, Allocation> allocations;
struct sigaction earlier_handler;

void on_segmentation_fault(int /*signal*/, siginfo_t* info, void* /*context*/) {
  if (info->si_addr >= arena && info->si_addr < arena + kAddressSpace) {
    fault(accesses > 0 ? "device access outside any allocation" : "the host touched device memory");
  }
  sigaction(SIGSEGV, &earlier_handler, nullptr);
}

void reserve_arena() {
  void* pages =
      mmap(nullptr, kAddressSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) fault("no address space for device memory");
  arena = static_cast<char*>(pages);
  struct sigaction handler{};
  handler.sa_sigaction = on_segmentation_fault;
  handler.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &handler, &earlier_handler);
}

std::size_t round_up(std::size_t size, std::size_t step) { return (size + step - 1) / step * step; }

[[gnu::no_sanitize("address")]] void check_slack(std::span<char> slack) {
  const char* bytes = slack.data();
  for (std::size_t at = 0; at < slack.size(); ++at) {
    if (bytes[at] != kSlackPattern) fault("device write outside any allocation");
  }
}

void leave_pool(void* pointer) {
  for (auto& pool : pools) {
    if (const auto entry = pool.sizes.extract(pointer)) pool.used -= entry.mapped();
  }
}

void free_now(const void* pointer) {
  const auto found = allocations.find(static_cast<const char*>(pointer));
  if (found == allocations.end()) fault("freeing what is no device allocation");
  const Allocation allocation = found->second;
  allocation.protect(true);
  check_slack(allocation.slack_before());
  check_slack(allocation.slack_after());
  allocation.protect(false);
  madvise(allocation.pages.data(), allocation.pages.size(), MADV_DONTNEED);
  allocated -= allocation.bytes.size();
  allocations.erase(found);
}

}  // namespace

DeviceAccess::DeviceAccess() {
  if (accesses++ > 0) return;
  for (const auto& entry : allocations) entry.second.protect(true);
}

DeviceAccess::~DeviceAccess() {
  if (--accesses > 0) return;
  for (const auto& [start, allocation] : allocations) {
    check_slack(allocation.slack_before());
    check_slack(allocation.slack_after());
    allocation.protect(false);
  }
}

bool is_device_memory(const void* pointer, std::size_t bytes) {
  const auto guard = lock();
  const auto* start = static_cast<const char*>(pointer);
  const auto after = allocations.upper_bound(start);
  if (after == allocations.begin()) return false;
  const std::span<char> owner = std::prev(after)->second.bytes;
  return start + bytes <= owner.data() + owner.size();
}

bool is_open_to_peers(void* allocation) {
  const auto guard = lock();
  return is_device_memory(allocation, 1) && std::ranges::none_of(pools, [&](const auto& pool) {
           return pool.sizes.contains(allocation);
         });
}

void release_from_pools() {
  for (auto& pool : pools) pool.trim_to(pool.threshold);
}

void require_device_memory(const void* pointer, std::size_t bytes, const char* what) {
  if (!is_device_memory(pointer, bytes)) fault(std::string(what) + " is not in device memory");
}

void reject_host_pointers(const void* argument, std::size_t bytes) {
  // Heaps and stacks lie above this, and no size that a test uses does.
  constexpr std::uintptr_t kLowestAddress = std::uintptr_t{1} << 46;
  const std::size_t page = getpagesize();
  for (std::size_t at = 0; at + sizeof(char*) <= bytes; at += sizeof(char*)) {
    char* word = nullptr;
    std::memcpy(static_cast<void*>(&word), static_cast<const char*>(argument) + at, sizeof word);
    const auto address = reinterpret_cast<std::uintptr_t>(word);
    if (address < kLowestAddress || (word >= arena && word < arena + kAddressSpace)) continue;
    unsigned char resident = 0;
    if (mincore(word - address % page, page, &resident) == 0) {
      fault("a kernel was given a host pointer");
    }
  }
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  const auto guard = lock();
  if (size > kCapacity - allocated) return cudaErrorMemoryAllocation;
  if (arena == nullptr) reserve_arena();
  const std::size_t page = getpagesize();
  const std::size_t padded = round_up(size, kAlignment);
  const std::span<char> pages(arena + arena_used + page, round_up(padded + 1, page));
  arena_used += pages.size() + page;
  if (arena_used + page > kAddressSpace) fault("out of address space");
  const Allocation allocation{pages, pages.last(padded).first(size)};
  allocation.protect(true);
  // Only the start of a huge allocation is filled, so that an unused workspace costs nothing.
  const std::size_t filled = std::min(size, std::size_t{4} << 20);
  std::memset(allocation.bytes.data(), 0xFF, filled);
  for (const std::span<char> slack : {allocation.slack_before(), allocation.slack_after()}) {
    std::memset(slack.data(), kSlackPattern, slack.size());
    ASAN_POISON_MEMORY_REGION(slack.data(), slack.size());
  }
  allocation.protect(accesses > 0);
  allocations[allocation.bytes.data()] = allocation;
  allocated += size;
  ++counts().allocations;
  ++counts().driver_allocations;
  *pointer = allocation.bytes.data();
  return cudaSuccess;
}

cudaError_t cudaMallocAsync(void** pointer, std::size_t size, cudaStream_t stream) {
  if (cudaMalloc(pointer, size) == cudaSuccess) return cudaSuccess;
  // A real pool reuses what this stream has freed, whether or not it has got that far.
  cudaStreamSynchronize(stream);
  return cudaMalloc(pointer, size);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  const auto guard = lock();
  *pool = &pools.emplace_back();
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr which, void* value) {
  if (which != cudaMemPoolAttrReleaseThreshold) return cudaErrorInvalidValue;
  pool->threshold = *static_cast<std::uint64_t*>(value);
  return cudaSuccess;
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr which, void* value) {
  const auto guard = lock();
  *static_cast<std::uint64_t*>(value) =
      which == cudaMemPoolAttrUsedMemCurrent ? pool->used : pool->reserved;
  return cudaSuccess;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, std::size_t kept) {
  const auto guard = lock();
  pool->trim_to(kept);
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, std::size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  const auto guard = lock();
  if (const cudaError_t status = cudaMallocAsync(pointer, size, stream)) return status;
  pool->used += pool->sizes[*pointer] = size;
  if (pool->used <= pool->reserved) --counts().driver_allocations;
  pool->reserved = std::max(pool->reserved, pool->used);
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  const auto guard = lock();
  leave_pool(pointer);
  cudaDeviceSynchronize();
  if (pointer != nullptr) free_now(pointer);
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  const auto guard = lock();
  leave_pool(pointer);
  enqueue(stream, [pointer] { free_now(pointer); });
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const auto guard = lock();
  *free = kCapacity - allocated;
  for (const auto& pool : pools) *free -= std::min<std::size_t>(*free, pool.reserved - pool.used);
  *total = kCapacity;
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t size, unsigned /*flags*/) {
  const auto guard = lock();
  ++counts().driver_allocations;
  *pointer = std::memset(new char[size], 0xFF, size);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* pointer) {
  cudaDeviceSynchronize();
  delete[] static_cast<char*>(pointer);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t size, cudaStream_t stream) {
  require_device_memory(to, size, "what is to be set");
  enqueue(stream, [=] { std::memset(to, value, size); });
  return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                              std::size_t from_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  if (width > to_pitch || width > from_pitch) return cudaErrorInvalidPitchValue;
  if (height > 1 && std::max(to_pitch, from_pitch) > INT32_MAX) return cudaErrorInvalidPitchValue;
  const auto lies = [&](const void* start, std::size_t pitch, bool on_device) {
    return on_device ? is_device_memory(start, (height - 1) * pitch + width)
                     : !is_device_memory(start, 1);
  };
  const bool both = kind == cudaMemcpyDeviceToDevice;
  if (!lies(to, to_pitch, both || kind == cudaMemcpyHostToDevice) ||
      !lies(from, from_pitch, both || kind == cudaMemcpyDeviceToHost)) {
    fault("a copy's direction or size does not match its memory");
  }
  enqueue(stream, [=] {
    if (kind == cudaMemcpyDeviceToHost) counts().downloaded_bytes += width * height;
    for (std::size_t row = 0; row < height; ++row) {
      std::memcpy(static_cast<char*>(to) + row * to_pitch,
                  static_cast<const char*>(from) + row * from_pitch, width);
    }
  });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, size, from, size, size, 1, kind, stream);
}
