// Runs a grid: blocks one at a time, and each thread as far as it can get, all in shuffled order.
// GRAMSCOPE_EMULATOR_SEED picks the shuffles.
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <span>

#include "emulator.hpp"
#include "fiber.hpp"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace emulator {
namespace {

constexpr unsigned kWarp = 32;
constexpr unsigned kMostThreads = 1024;

enum class State : std::uint8_t { ready, at_barrier, at_shuffle, done };

struct Thread {
  State state = State::ready;
  int barrier_line = 0;
  unsigned mask = 0;
  unsigned source_lane = 0;
  double offered = 0;
  double received = 0;
};

std::array<Thread, kMostThreads> threads;
unsigned current = 0;
const Kernel* running_kernel = nullptr;

void run_kernel_bodies() {
  for (;;) {
    running_kernel->body();
    threads[current].state = State::done;
    Fiber::pause();
  }
}

void resume(unsigned thread) {
  static std::deque<Fiber> fibers;
  while (fibers.size() <= thread) fibers.emplace_back(run_kernel_bodies);
  current = thread;
  threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y,
               thread / blockDim.x / blockDim.y};
  fibers[thread].resume();
}

std::vector<unsigned> shuffled(unsigned count) {
  static std::minstd_rand random = [] {
    const char* seed = std::getenv("GRAMSCOPE_EMULATOR_SEED");
    return std::minstd_rand(seed != nullptr ? std::strtoul(seed, nullptr, 10) : 1);
  }();
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0U);
  std::ranges::shuffle(order, random);
  return order;
}

/// Returns whether any lane was waiting.
bool complete_shuffle(std::span<Thread> lanes) {
  unsigned waiting = 0;
  for (unsigned lane = 0; lane < lanes.size(); ++lane) {
    if (lanes[lane].state == State::at_shuffle) waiting |= 1U << lane;
  }
  for (Thread& lane : lanes) {
    if (lane.state != State::at_shuffle) continue;
    if (lane.mask != waiting) fault("the lanes at a shuffle are not those of its mask");
    if ((waiting >> lane.source_lane & 1U) == 0) fault("a shuffle reads a lane outside its mask");
    lane.received = lanes[lane.source_lane].offered;
    lane.state = State::ready;
  }
  return waiting != 0;
}

void run_warp(unsigned first, unsigned count) {
  const std::vector<unsigned> order = shuffled(count);
  do {
    for (const unsigned lane : order) {
      if (threads[first + lane].state == State::ready) resume(first + lane);
    }
  } while (complete_shuffle(std::span(threads).subspan(first, count)));
}

void run_block(unsigned count) {
  const std::span<Thread> block = std::span(threads).first(count);
  do {
    for (Thread& thread : block) thread.state = State::ready;
    for (const unsigned warp : shuffled((count + kWarp - 1) / kWarp)) {
      run_warp(warp * kWarp, std::min(kWarp, count - warp * kWarp));
    }
    for (const Thread& thread : block) {
      const bool same_barrier =
          thread.state == State::done || thread.barrier_line == block[0].barrier_line;
      if (thread.state != block[0].state || !same_barrier) {
        fault("not all threads of a block reach the same barrier");
      }
    }
  } while (block[0].state != State::done);
}

/// This thread's thread-local storage of the module that holds the kernel.
std::span<char> shared_memory_of(const Kernel& kernel) {
  struct Search {
    std::uintptr_t address;
    std::span<char> found;
  } search{reinterpret_cast<std::uintptr_t>(kernel.address), {}};
  kernel.touch_shared_memory();
  const auto visit = [](dl_phdr_info* module, std::size_t, void* data) {
    auto& wanted = *static_cast<Search*>(data);
    const std::span segments(module->dlpi_phdr, module->dlpi_phnum);
    const bool holds_kernel = std::ranges::any_of(segments, [&](const auto& segment) {
      return segment.p_type == PT_LOAD &&
             wanted.address - (module->dlpi_addr + segment.p_vaddr) < segment.p_memsz;
    });
    for (const auto& segment : segments) {
      if (holds_kernel && segment.p_type == PT_TLS && module->dlpi_tls_data != nullptr) {
        wanted.found = {static_cast<char*>(module->dlpi_tls_data), segment.p_memsz};
      }
    }
    return holds_kernel ? 1 : 0;
  };
  dl_iterate_phdr(visit, &search);
  if (search.found.empty()) fault("cannot find the kernel's shared memory");
  return search.found;
}

void run_grid(dim3 grid, dim3 block, const Kernel& kernel) {
  gridDim = grid;
  blockDim = block;
  running_kernel = &kernel;
  const std::span<char> shared = shared_memory_of(kernel);
  for (const unsigned index : shuffled(grid.x * grid.y * grid.z)) {
    blockIdx = {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y};
    std::memset(shared.data(), 0xFF, shared.size());
    run_block(block.x * block.y * block.z);
  }
}

}  // namespace

cudaError_t launch(const cudaLaunchConfig_t& config, Kernel kernel) {
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  const std::size_t count = std::size_t{block.x} * block.y * block.z;
  if (count == 0 || count > kMostThreads || std::min({grid.x, grid.y, grid.z}) == 0 ||
      grid.x > INT32_MAX || std::max(grid.y, grid.z) > UINT16_MAX) {
    return cudaErrorInvalidConfiguration;
  }
  if (config.dynamicSmemBytes > 0) fault("dynamic shared memory is not emulated");
  ++counts().launches;
  enqueue(config.stream, [grid, block, held = std::move(kernel)] { run_grid(grid, block, held); });
  return cudaSuccess;
}

void block_barrier(int line) {
  threads[current].state = State::at_barrier;
  threads[current].barrier_line = line;
  Fiber::pause();
}

unsigned lane() { return current % kWarp; }

double shuffle(unsigned mask, double value, unsigned source_lane) {
  Thread& self = threads[current];
  self = {.state = State::at_shuffle,
          .mask = mask,
          .source_lane = source_lane < kWarp ? source_lane : lane(),
          .offered = value};
  Fiber::pause();
  return self.received;
}

}  // namespace emulator
