#include "bench/machine.hpp"

#include <cmath>

#include "backend/gpu_traits.hpp"
#include "bench/limits.hpp"
#include "core/text.hpp"
#include "cpu/backend.hpp"
#include "io/bytes.hpp"

namespace gramscope {
namespace detail {
namespace {

/// Calls visit(key, field) for the figures that `Traits` and `DeviceLimits` have in common.
template <class Rates, class Visit>
void visit_rates(Rates& rates, const Visit& visit) {
  visit("float64_rate", rates.float64_rate);
  visit("float32_rate", rates.float32_rate);
  visit("half_rate", rates.half_rate);
  visit("memory_bandwidth", rates.memory_bandwidth);
  visit("transfer_bandwidth", rates.transfer_bandwidth);
  visit("start_seconds", rates.start_seconds);
}

/// Likewise for the traits that differ between machines. The others belong to the code, so they
/// come from the version that makes the plan.
template <class AnyTraits, class Visit>
void visit_traits(AnyTraits& traits, const Visit& visit) {
  visit("bfloat16_products", traits.bfloat16_products);
  visit("tensor_cores", traits.tensor_cores);
  visit("full_rate_float64", traits.full_rate_float64);
  visit("largest_batched_eigh", traits.largest_batched_eigh);
  visit("normals_rate", traits.normals_rate);
  visit_rates(traits, visit);
}

Json device_json(const DeviceLimits& limits, const Traits* traits) {
  Json json{{"name", limits.device}, {"free_memory", limits.free_memory}};
  visit_rates(limits, [&](const char* key, double value) { json["limits"][key] = value; });
  if (traits != nullptr)
    visit_traits(*traits, [&](const char* key, auto value) { json["traits"][key] = value; });
  return json;
}

struct StoredDevice {
  DeviceLimits limits;
  Traits traits;
};

class StoredBenchmark {
 public:
  explicit StoredBenchmark(const std::filesystem::path& path) {
    constexpr Index kMostBytes = Index{16} << 20;
    std::error_code ignored;
    const SharedBytes bytes =
        open_file(std::filesystem::is_directory(path, ignored) ? path / "result.json" : path);
    name_ = bytes->name();
    json_ = Json::parse(bytes->head(kMostBytes), nullptr, false);
    if (!json_.is_object() || at("/command") != "bench")
      reject("{} is not a result of gramscope bench", name_);
    if (const auto format = value_at<Index>("/format_version"); format != kResultFormatVersion)
      reject("{} has format {}, but this version reads {}", name_, format, kResultFormatVersion);
  }

  const std::string& name() const { return name_; }
  bool has_gpu() const { return !at("/machine/gpu").is_null(); }

  /// A flag, a text, or a number from 0 to 1e18, which is beyond any machine's.
  template <class T>
  T value_at(const std::string& pointer) const {
    const Json& value = at(pointer);
    if constexpr (std::is_same_v<T, bool>) {
      require(value.is_boolean(), pointer);
    } else if constexpr (std::is_same_v<T, std::string>) {
      require(value.is_string(), pointer);
    } else {
      require(value.is_number() && value >= 0 && value <= 1e18, pointer);
    }
    return value.get<T>();
  }

  void require(bool holds, const std::string& pointer) const {
    if (!holds) reject("{} is damaged: it has no usable {}", name_, pointer);
  }

  /// `traits` has those that are not stored.
  StoredDevice device(const std::string& kind, const Traits& traits) const {
    const std::string root = "/machine/" + kind;
    StoredDevice stored{{printable(value_at<std::string>(root + "/name"))}, traits};
    stored.limits.free_memory = value_at<Index>(root + "/free_memory");
    visit_rates(stored.limits, [&](const char* key, double& field) {
      field = value_at<double>(root + "/limits/" + key);
    });
    visit_traits(stored.traits, [&]<class T>(const char* key, T& field) {
      field = value_at<T>(root + "/traits/" + key);
    });
    const Traits& read = stored.traits;
    const double slowest = std::min({read.float64_rate, read.float32_rate, read.half_rate,
                                     read.normals_rate, read.memory_bandwidth});
    require(slowest >= 1 && (read.transfer_bandwidth >= 1) == (kind == "gpu"), root + "/traits");
    return stored;
  }

 private:
  /// Null where it is absent. A reference, since copying recurses as deep as the file nests.
  const Json& at(const std::string& pointer) const {
    static const Json kAbsent;
    const Json::json_pointer place(pointer);
    return json_.contains(place) ? json_.at(place) : kAbsent;
  }

  std::string name_;
  Json json_;
};

RecordedHardware recorded_hardware(const StoredDevice& device, const StoredDevice& cpu,
                                   const ContextOptions& options) {
  const DeviceLimits& limits = device.limits;
  const bool is_gpu = device.traits.transfer_bandwidth > 0;
  const Hardware nominal{
      .name = limits.device,
      .device = device.traits,
      .host = cpu.traits,
      .threads = options.threads,
      .budget = budget_for(options, limits.device, cpu.limits.free_memory,
                           is_gpu ? std::optional(limits.free_memory) : std::nullopt),
      .page_cache_bytes = static_cast<double>(cpu.limits.free_memory)};
  Hardware measured = nominal;
  measured.device = with_limits(device.traits, limits);
  measured.host = with_limits(cpu.traits, cpu.limits);
  return {nominal, measured};
}

}  // namespace

Json machine_json(const BenchResult& result) {
  const MachineTraits* traits = result.traits.get();
  Json json{{"cpu", device_json(result.cpu, traits != nullptr ? &traits->cpu : nullptr)},
            {"gpu", nullptr}};
  if (result.gpu)
    json["gpu"] =
        device_json(*result.gpu, traits != nullptr && traits->gpu ? &*traits->gpu : nullptr);
  return json;
}

}  // namespace detail

Context planning_context(const std::filesystem::path& result, const ContextOptions& options) {
  using namespace detail;
  constexpr Index kMostThreads = 4096;
  const StoredBenchmark stored(result);
  const auto threads = stored.value_at<Index>("/threads");
  stored.require(threads >= 1 && threads <= kMostThreads, "/threads");
  if (options.threads != 0 && options.threads != threads) {
    reject("{} was measured with {}, so it cannot plan for {}", stored.name(),
           counted(threads, "thread"), options.threads);
  }
  const bool wants_gpu = options.device == "cuda" || options.device.starts_with("cuda:");
  if (!wants_gpu && options.device != "auto" && options.device != "cpu")
    reject("unknown device {}; use auto, cpu or cuda", quote(options.device));
  if (wants_gpu && !stored.has_gpu()) reject("{} was measured without a GPU", stored.name());

  ContextOptions here = options;
  here.device = "cpu";
  Context context(here);
  ContextOptions there = options;
  there.threads = static_cast<int>(threads);
  const StoredDevice cpu = stored.device("cpu", CpuBackend(there.threads).traits());
  std::vector<RecordedHardware>& recorded = context.engine().recorded;
  if (!wants_gpu) recorded.push_back(recorded_hardware(cpu, cpu, there));
  if (options.device != "cpu" && stored.has_gpu())
    recorded.push_back(recorded_hardware(stored.device("gpu", gpu_traits({})), cpu, there));
  return context;
}

}  // namespace gramscope
