#include "core/engine.hpp"

#include <atomic>
#include <charconv>

#include "core/cuda_module.hpp"
#include "core/text.hpp"
#include "cpu/backend.hpp"
#include "cpu/machine.hpp"

namespace gramscope::detail {
namespace {

std::atomic<bool> gpu_started = false;

/// Nothing for a device without a number.
std::optional<int> cuda_ordinal(std::string_view device) {
  constexpr std::string_view kPrefix = "cuda:";
  if (device == "cuda" || device == "auto" || device == "cpu") return std::nullopt;
  if (device.starts_with(kPrefix)) {
    const char* end = device.data() + device.size();
    int ordinal = -1;
    const auto parsed = std::from_chars(device.data() + kPrefix.size(), end, ordinal);
    if (parsed.ptr == end && ordinal >= 0) return ordinal;
  }
  reject("unknown device {}; use auto, cpu, cuda or cuda:N", quote(device));
}

std::string warning_of(const Error& error) {
  return std::string("running on the CPU, because ") + error.what();
}

void check_context_options(const ContextOptions& options) {
  constexpr int kMostThreads = 4096;
  if (options.threads < 0 || options.threads > kMostThreads) {
    reject("threads must be between 0 and {}, not {}", kMostThreads, options.threads);
  }
  if (options.memory < 0) reject("memory cannot be negative");
  if (!options.allocator.allocate != !options.allocator.release) {
    reject("an allocator needs both allocate and release");
  }
  const Team& team = options.team;
  if (team.rank < 0 || team.rank >= team.size || team.local_rank < 0 ||
      team.local_rank >= team.local_size || team.core_sharers < 1 || (team.size > 1 && !team.sum)) {
    reject("a team needs a sum, and ranks from 0 to below its sizes");
  }
  if (!(options.restart.interval > 0)) reject("the interval between saves must be above 0 seconds");
}

}  // namespace

bool has_started_gpu() { return gpu_started; }

Engine::Engine(ContextOptions given)
    : options(std::move(given)), ordinal_(cuda_ordinal(options.device)) {
  check_context_options(options);
  if (options.threads == 0) options.threads = default_threads("/", options.team);
  require_address_space(options.threads);
  device = host = std::make_shared<CpuBackend>(options.threads);
  if (options.device == "cpu") return;
  if (options.device != "auto") {
    device = open_gpu();
    return;
  }
  gpu_is_untried_ = has_nvidia_driver();
  if (!gpu_is_untried_ || options.team.size > 1 || !is_cuda_driver_loaded()) return;
  // The GPU is the one that is current now, though it is opened later.
  try {
    ordinal_ = load_cuda_module().current_device();
  } catch (const Error& error) {
    missed_gpu = warning_of(error);
    gpu_is_untried_ = false;
  }
}

std::shared_ptr<Backend> Engine::open_gpu() const {
  const CudaModule& module = load_cuda_module();
  const int count = module.device_count();
  const Team& team = options.team;
  const int ordinal = ordinal_        ? *ordinal_
                      : team.size > 1 ? team.local_rank % std::max(count, 1)
                                      : module.current_device();
  if (ordinal >= count) {
    reject("there is no device cuda:{}: this process sees {}", ordinal, counted(count, "GPU"));
  }
  std::shared_ptr<Backend> gpu = module.make_backend(ordinal, options);
  gpu_started = true;
  return gpu;
}

Backend& Engine::open_device() {
  try {
    if (std::exchange(gpu_is_untried_, false)) device = open_gpu();
  } catch (const Error& error) {
    missed_gpu = warning_of(error);
  }
  return *device;
}

MemoryBudget budget_for(const ContextOptions& options, const std::string& device,
                        Index free_on_host, std::optional<Index> free_on_gpu) {
  // The rest is for libraries, stacks and small arrays.
  constexpr double kUsableShare = 0.9;
  const double host_share = static_cast<double>(free_on_host) / options.team.local_size;
  const double usable =
      kUsableShare * (free_on_gpu ? static_cast<double>(*free_on_gpu) : host_share);
  // What the caller's pool holds does not show as free.
  const bool pooled = free_on_gpu && options.allocator.allocate;
  const auto allowed = static_cast<double>(options.memory);
  const bool set_by_caller = allowed > 0 && (pooled || allowed <= usable);
  return MemoryBudget({device, set_by_caller ? allowed : usable, set_by_caller,
                       free_on_gpu ? std::optional(host_share) : std::nullopt});
}

MemoryBudget Engine::budget_on(Backend& backend) const {
  const bool on_gpu = backend.space() == MemorySpace::device;
  return budget_for(options, backend.name(), host->runtime().free_memory(),
                    on_gpu ? std::optional(backend.runtime().free_memory()) : std::nullopt);
}

Hardware Engine::hardware_of(Backend& backend) const {
  const RuntimeGuard entered(backend.runtime());
  Traits traits = backend.traits();
  traits.start_seconds = 0;
  return {backend.name(),
          traits,
          host->traits(),
          options.threads,
          options.team.size,
          budget_on(backend),
          static_cast<double>(host->runtime().free_memory())};
}

}  // namespace gramscope::detail
