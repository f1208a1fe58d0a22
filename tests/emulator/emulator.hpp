// A test-only stand-in for a GPU: what its parts know of each other.
//
// It is stricter than hardware, so that mistakes which a GPU hides on most days show every time:
// queued work runs only when something waits for it, threads run in shuffled order, the host cannot
// touch device memory, and new memory is full of NaN.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#pragma GCC visibility push(default)
namespace emulator {

/// Prints "emulator: " and the message, and aborts.
[[noreturn]] void fault(const std::string& message);

/// Every entry point holds it, so one kernel runs at a time.
std::unique_lock<std::recursive_mutex> lock();

/// What the process has asked of the GPU so far.
struct Counts {
  std::size_t downloaded_bytes = 0;
  std::size_t allocations = 0;
  /// Those that a pool could not serve from the memory that it kept, and pinned ones.
  std::size_t driver_allocations = 0;
  std::size_t launches = 0;
  std::size_t solves_with_vectors = 0;
  std::size_t batched_solves = 0;
  /// For each device, how often it was selected, which creates its context.
  std::size_t selections[2] = {};
};
Counts& counts();

/// The batched eigensolver refuses a workspace larger than this. Tests may lower it.
std::size_t& most_batch_bytes();

// Memory

/// Device memory can be read and written only while one of these lives.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

bool is_device_memory(const void* pointer, std::size_t bytes);
/// A peer GPU can read it after `cudaDeviceEnablePeerAccess`, which a pool's memory ignores.
bool is_open_to_peers(void* allocation);
void require_device_memory(const void* pointer, std::size_t bytes, const char* what);
/// Faults if any word of a kernel's argument is the address of host memory.
void reject_host_pointers(const void* argument, std::size_t bytes);
/// As at every synchronisation, pools give back what is over their threshold.
void release_from_pools();

// Streams

void enqueue(cudaStream_t stream, std::function<void()> work);
/// How often the host has waited for all of the stream's work, which would leave a GPU idle.
std::size_t times_drained(cudaStream_t stream);

// Threads

struct Kernel {
  const void* address;
  std::function<void()> body;
  void (*touch_shared_memory)();
};

cudaError_t launch(const cudaLaunchConfig_t& config, Kernel kernel);
void block_barrier(int line);
unsigned lane();
double shuffle(unsigned mask, double value, unsigned source_lane);

}  // namespace emulator
#pragma GCC visibility pop
