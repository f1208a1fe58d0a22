// Runs each job at rising sizes on each device.
#include "gramscope/bench.hpp"

#include <cmath>
#include <numeric>

#include "bench/limits.hpp"
#include "bench/machine.hpp"
#include "bench/workloads.hpp"
#include "core/cost_model.hpp"
#include "core/cuda_module.hpp"
#include "core/text.hpp"

namespace gramscope {
namespace {

using namespace detail;

BenchOptions checked_bench_options(BenchOptions options) {
  const std::vector<std::string> known = bench_job_names();
  for (const std::string& name : options.jobs) {
    if (std::ranges::count(known, name) == 0)
      reject("there is no job {}; there are {}", quote(name), listing(known));
  }
  options.cpu_seconds = options.cpu_seconds.value_or(options.quick ? 0.25 : 2);
  options.gpu_seconds = options.gpu_seconds.value_or(options.quick ? 1 : 4);
  for (const double seconds : {*options.cpu_seconds, *options.gpu_seconds}) {
    if (!std::isfinite(seconds) || seconds < 0)
      reject("the seconds for a call must be finite and at least 0, not {}", seconds);
  }
  return options;
}

/// One device, and what has been measured on it.
struct BenchDevice {
  Context context;
  DeviceLimits limits;
  Traits traits;
  double seconds;  ///< A job stops growing once a call takes this long.
  Scaling BenchJob::* scaling;

  BenchDevice(const ContextOptions& options, double most_seconds, Scaling BenchJob::* own)
      : context(options), limits{context.device()}, seconds(most_seconds), scaling(own) {
    const Job job(context);
    traits = job.device().traits();
    limits.free_memory = job.device().runtime().free_memory();
  }
  bool is_gpu() const { return scaling == &BenchJob::gpu; }
};

class BenchRun {
 public:
  BenchRun(const ContextOptions& where, const BenchOptions& options)
      : where_(where),
        options_(options),
        cpu_(options_for("cpu"), *options.cpu_seconds, &BenchJob::cpu) {
    for (const WorkloadKind& kind : workload_kinds()) {
      if (options.jobs.empty() || std::ranges::count(options.jobs, kind.name) > 0) {
        kinds_.push_back(&kind);
        jobs_.push_back({kind.name, kind.description, kind.full_size});
      }
    }
  }
  BenchRun(const BenchRun&) = delete;
  BenchRun& operator=(const BenchRun&) = delete;

  BenchResult run() {
    open_gpu();
    measure_limits_of(cpu_);
    if (gpu_) measure_limits_of(*gpu_);
    for (std::size_t at = 0; at < jobs_.size(); ++at) {
      BenchJob& job = jobs_[at];
      fraction_ = static_cast<double>(at) / static_cast<double>(jobs_.size());
      run_.timings.push_back({job.name, seconds_of_call([&] {
                                if (gpu_) scale_up(*kinds_[at], *gpu_, job);
                                scale_up(*kinds_[at], cpu_, job);
                              })});
      job.speedup = speedup_between(job.cpu, job.gpu);
    }
    run_.device = (gpu_ ? *gpu_ : cpu_).limits.device;
    run_.threads = cpu_.context.engine().options.threads;
    const MachineTraits traits{cpu_.traits, gpu_ ? std::optional(gpu_->traits) : std::nullopt};
    return {options_,
            cpu_.limits,
            gpu_ ? std::optional(gpu_->limits) : std::nullopt,
            jobs_,
            passed_,
            run_,
            std::make_shared<MachineTraits>(traits)};
  }

 private:
  /// The caller hears of the benchmark's progress, and not of that of its hundreds of calls.
  ContextOptions options_for(const std::string& device) {
    ContextOptions options = where_;
    options.device = device;
    options.restart = {};
    if (!where_.progress) return options;
    options.progress = [this](const Progress& /*of_a_call*/) {
      // It stays set if the callback throws.
      stopped_ = true;
      stopped_ = !where_.progress({"bench", fraction_});
      return !stopped_;
    };
    return options;
  }

  /// Returns what `work` threw, unless the caller asked to stop.
  template <class Work>
  std::optional<Error> attempt(const Work& work) try {
    work();
    return std::nullopt;
  } catch (const std::exception& thrown) {
    if (stopped_) throw;
    if (const auto* error = dynamic_cast<const Error*>(&thrown)) return *error;
    if (dynamic_cast<const std::bad_alloc*>(&thrown) != nullptr)
      return Error(ErrorKind::too_large, "the host is out of memory");
    return Error(ErrorKind::failed, thrown.what());
  }

  void fail(const std::string& text) {
    passed_ = false;
    run_.warnings.push_back(text);
  }

  void open_gpu() {
    const bool is_optional = where_.device == "auto";
    if (where_.device == "cpu") return;
    if (is_optional && !has_nvidia_driver()) {
      run_.notes.emplace_back("this machine has no NVIDIA driver");
      return;
    }
    const bool was_started = has_started_gpu();
    const auto start = std::chrono::steady_clock::now();
    try {
      gpu_.emplace(options_for(is_optional ? "cuda" : where_.device), *options_.gpu_seconds,
                   &BenchJob::gpu);
    } catch (const Error& error) {
      if (!is_optional) throw;
      return run_.warnings.push_back(std::string("no GPU is usable, because ") + error.what());
    }
    if (was_started) {
      return run_.notes.push_back(fmt::format(
          "this process had started CUDA already, so cold times take {} s for that start",
          gpu_->traits.start_seconds));
    }
    // cuBLAS and cuSOLVER start in their first calls, by which a first job is slower than a second.
    const auto error = attempt([&] {
      const auto small_job = [&] { simulate(gpu_->context, {.steps = 32, .dims = 256}); };
      small_job();
      const double first_result = seconds_since(start);
      gpu_->limits.start_seconds = std::max(first_result - seconds_of_call(small_job), 0.0);
    });
    if (error) fail(fmt::format("timing the start of {}: {}", gpu_->limits.device, error->what()));
  }

  void measure_limits_of(BenchDevice& device) {
    constexpr double kLongestCall = 0.1;
    const auto error = attempt([&] {
      Job job(device.context);
      measure_limits(job, std::min(device.seconds, kLongestCall), device.limits);
    });
    if (error) fail(fmt::format("the limits of {}: {}", device.limits.device, error->what()));
  }

  /// A size that fails does not keep the larger ones from running, unless it lacks memory.
  void scale_up(const WorkloadKind& kind, BenchDevice& device, BenchJob& job) {
    Scaling& scaling = job.*device.scaling;
    for (const BenchSize size : sizes_up_to(kind.full_size, kind.shrinking)) {
      const auto start = std::chrono::steady_clock::now();
      const auto error = attempt([&] { measure(kind, size, device, scaling); });
      const bool was_timed =
          !scaling.measurements.empty() && scaling.measurements.back().size == size;
      const bool lacks_memory = error && error->kind() == ErrorKind::too_large && !was_timed;
      if (error) {
        const std::string text = fmt::format("{} of {} on {}: {}", kind.name, describe_size(size),
                                             device.limits.device, error->what());
        if (lacks_memory && !scaling.measurements.empty()) {
          run_.notes.push_back(text);
        } else {
          fail(scaling.failures.emplace_back(text));
        }
      }
      const double seconds = was_timed ? scaling.measurements.back().seconds : seconds_since(start);
      if (lacks_memory || seconds >= device.seconds) return;
    }
  }

  /// Adds the times before it checks the result, so that a failed check does not lose them.
  void measure(const WorkloadKind& kind, BenchSize size, BenchDevice& device, Scaling& scaling) {
    if (device.is_gpu()) release_memory();
    const std::unique_ptr<Workload> workload = kind.make({device.context, cpu_.context}, size);
    Measurement& measured = scaling.measurements.emplace_back(time_calls(*workload, size, device));
    measured.error = workload->error();
    if (!measured.passed()) {
      throw Error(ErrorKind::failed, fmt::format("its error is {:.1e}, but may be only {:.0e}",
                                                 measured.error, measured.tolerance));
    }
  }

  Measurement time_calls(Workload& workload, BenchSize size, BenchDevice& device) const {
    constexpr std::size_t kMostWarmCalls = 7;
    const RunInfo* run = nullptr;
    const auto call = [&] { run = &workload.call(); };
    const double first = seconds_of_call(call);
    std::vector<double> times;
    // The CPU has nothing to warm that shows in a long call.
    if (!device.is_gpu() && first >= device.seconds) times.push_back(first);
    for (double spent = device.is_gpu() ? 0 : first;
         times.empty() || (times.size() < kMostWarmCalls && spent < device.seconds);)
      spent += times.emplace_back(seconds_of_call(call));
    std::ranges::sort(times);

    Measurement measured{
        .size = size,
        .product = run->product,
        .operations = workload.operations,
        .seconds = std::midpoint(times[(times.size() - 1) / 2], times[times.size() / 2]),
        .cold_seconds = first + seconds_before_call(device, workload.input_bytes),
        .calls = std::ssize(times),
        .stages = run->timings,
        .error = NAN,
        .tolerance = workload.tolerance};
    if (const double limit = limit_for(device.limits, run->product); limit > 0)
      measured.share_of_limit = measured.operations / measured.seconds / limit;
    return measured;
  }

  /// What a new process spends on starting the device, and on bringing an input there.
  double seconds_before_call(BenchDevice& device, double input_bytes) const {
    Hardware hardware = Job(device.context).hardware();
    hardware.device = with_limits(device.traits, device.limits);
    hardware.host = with_limits(cpu_.traits, cpu_.limits);
    return hardware.device.start_seconds + transfer_seconds(hardware, input_bytes);
  }

  const ContextOptions& where_;
  const BenchOptions& options_;
  double fraction_ = 0;
  bool stopped_ = false;
  bool passed_ = true;
  BenchDevice cpu_;
  std::optional<BenchDevice> gpu_;
  std::vector<const WorkloadKind*> kinds_;
  std::vector<BenchJob> jobs_;
  RunInfo run_;
};

}  // namespace

std::vector<std::string> bench_job_names() {
  std::vector<std::string> names(workload_kinds().size());
  std::ranges::transform(workload_kinds(), names.begin(), &WorkloadKind::name);
  return names;
}

BenchResult benchmark(const ContextOptions& where, const BenchOptions& options) {
  if (where.team.size > 1) reject("a benchmark runs in one process, and not in a team");
  const BenchOptions checked = checked_bench_options(options);
  return BenchRun(where, checked).run();
}

}  // namespace gramscope
