// Choosing a device.
#include "gramscope/context.hpp"

#include <charconv>

#include "core/cuda_module.hpp"
#include "core/job.hpp"
#include "core/text.hpp"
#include "cpu/backend.hpp"
#include "cpu/machine.hpp"

namespace gramscope {
namespace {

using namespace detail;

/// Nothing for the current device.
std::optional<int> cuda_ordinal(std::string_view device) {
  constexpr std::string_view kPrefix = "cuda:";
  if (device == "cuda" || device == "auto") return std::nullopt;
  if (device.starts_with(kPrefix)) {
    const char* end = device.data() + device.size();
    int ordinal = -1;
    const auto parsed = std::from_chars(device.data() + kPrefix.size(), end, ordinal);
    if (parsed.ptr == end && ordinal >= 0) return ordinal;
  }
  reject("unknown device {}; use auto, cpu, cuda or cuda:N", quote(device));
}

std::shared_ptr<Backend> open_gpu(const ContextOptions& options) {
  const std::optional<int> named = cuda_ordinal(options.device);
  const CudaModule& module = load_cuda_module();
  const int count = module.device_count();
  const Team& team = options.team;
  const int ordinal = named           ? *named
                      : team.size > 1 ? team.local_rank % std::max(count, 1)
                                      : module.current_device();
  if (ordinal >= count) {
    reject("there is no device cuda:{}: this process sees {}", ordinal, counted(count, "GPU"));
  }
  return module.make_backend(ordinal, options);
}

}  // namespace

Context::Context(const ContextOptions& options) : engine_(std::make_unique<Engine>()) {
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
  engine_->options = options;
  if (options.threads == 0) engine_->options.threads = default_threads("/", team);
  require_address_space(engine_->options.threads);
  engine_->device = engine_->host = std::make_shared<CpuBackend>(engine_->options.threads);
  if (options.device == "auto") {
    try {
      if (may_have_gpu()) engine_->device = open_gpu(options);
    } catch (const Error& error) {
      engine_->why_no_gpu = error.what();
    }
  } else if (options.device != "cpu") {
    engine_->device = open_gpu(options);
  }
}

Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::string Context::device() const { return engine_->device->name(); }
void* Context::stream() const { return engine_->device->runtime().native_stream(); }

Plan plan(Context& context, const std::function<void()>& call) {
  const std::unique_ptr<bool, void (*)(bool*)> dry_run(&context.engine().dry_run,
                                                       [](bool* flag) { *flag = false; });
  *dry_run = true;
  try {
    call();
  } catch (DryRun& stopped) {
    return std::move(stopped.plan);
  }
  reject("only simulate, sweep, pca, compare, transform and cluster make a plan");
}

void release_memory() {
  if (const CudaModule* module = loaded_cuda_module()) module->release_memory();
}

std::string_view version() { return GRAMSCOPE_VERSION; }

}  // namespace gramscope
