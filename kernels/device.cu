#include <map>
#include <mutex>

#include "batched_solver.cuh"
#include "device.cuh"

namespace gramscope::detail {
namespace {

/// The module does not link the driver, so that it loads, and can say why not, where there is none.
template <class Function>
Function* driver_function(const char* name) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  static_cast<void>(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault));
#else
  static_cast<void>(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault));
#endif
  return reinterpret_cast<Function*>(address);
}

CUcontext current_context() {
  static auto* const get = driver_function<CUresult(CUcontext*)>("cuCtxGetCurrent");
  CUcontext context = nullptr;
  return get != nullptr && get(&context) == CUDA_SUCCESS ? context : nullptr;
}

void set_current_context(CUcontext context) {
  static auto* const set = driver_function<CUresult(CUcontext)>("cuCtxSetCurrent");
  if (set != nullptr) static_cast<void>(set(context));
}

/// The default pool is the caller's, and gives its memory back at every synchronisation.
cudaMemPool_t make_pool(int ordinal) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = ordinal;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "create a memory pool");
  std::uint64_t keep_all = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all),
        "create a memory pool");
  return pool;
}

int attribute_of(int ordinal, cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, ordinal), "describe the device");
  return value;
}

Device describe(int ordinal) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "describe the device");
  return {ordinal, "cuda:" + std::to_string(ordinal) + " (" + properties.name + ")",
          device_traits(ordinal),
          properties.memoryPoolsSupported != 0 ? make_pool(ordinal) : nullptr};
}

struct OpenDevices {
  std::mutex mutex;
  std::map<int, Device> all;
};

/// Never destroyed, because a static context may outlive it.
OpenDevices& open_devices() {
  static auto* const devices = new OpenDevices;
  return *devices;
}

}  // namespace

Traits device_traits(int ordinal) {
  const auto get = [ordinal](cudaDeviceAttr which) { return attribute_of(ordinal, which); };
  // Clocks come in kilohertz, and memory moves its bus's bits twice in a cycle.
  return gpu_traits({.major = get(cudaDevAttrComputeCapabilityMajor),
                     .minor = get(cudaDevAttrComputeCapabilityMinor),
                     .multiprocessors = get(cudaDevAttrMultiProcessorCount),
                     .clock_hertz = 1e3 * get(cudaDevAttrClockRate),
                     .float64_slowdown = get(cudaDevAttrSingleToDoublePrecisionPerfRatio),
                     .peak_bandwidth = 2e3 * get(cudaDevAttrMemoryClockRate) *
                                       get(cudaDevAttrGlobalMemoryBusWidth) / 8,
                     .batched_eigh = has_batched_solver()});
}

const Device& open_device(int ordinal) {
  auto& [mutex, all] = open_devices();
  const std::scoped_lock guard(mutex);
  if (!all.contains(ordinal)) all.emplace(ordinal, describe(ordinal));
  return all.at(ordinal);
}

void trim_pools() {
  auto& [mutex, all] = open_devices();
  const std::scoped_lock guard(mutex);
  for (const auto& [ordinal, device] : all) {
    if (device.pool == nullptr) continue;
    const DeviceGuard current(ordinal);
    check(cudaMemPoolTrimTo(device.pool, 0), "give memory back");
  }
}

int current_device() {
  int ordinal = 0;
  if (current_context() != nullptr) check(cudaGetDevice(&ordinal), "find the current device");
  return ordinal;
}

DeviceGuard::DeviceGuard(int ordinal, bool restore) noexcept
    : before_(current_context()), restore_(restore), status_(cudaSetDevice(ordinal)) {}

DeviceGuard::~DeviceGuard() {
  if (restore_) set_current_context(before_);
}

}  // namespace gramscope::detail
