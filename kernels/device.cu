#include <map>
#include <mutex>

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

Device describe(int ordinal) {
  constexpr int kAmpere = 8;
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "describe the device");
  int float64_slowdown = 0;
  check(cudaDeviceGetAttribute(&float64_slowdown, cudaDevAttrSingleToDoublePrecisionPerfRatio,
                               ordinal),
        "describe the device");
  // Earlier tensor cores have no bfloat16, and truncate more than our bounds allow for.
  const bool tensor_cores = properties.major >= kAmpere;
  return {ordinal,
          "cuda:" + std::to_string(ordinal) + " (" + properties.name + ")",
          {.ideal_panel_bytes = Index{1} << 30,
           .bfloat16_products = tensor_cores,
           .tensor_cores = tensor_cores,
           // Tensor cores make up for the factor of 2.
           .full_rate_float64 = tensor_cores && float64_slowdown <= 2,
           .asynchronous = true,
           .largest_batched_eigh = GRAMSCOPE_HAS_BATCHED_EIGH ? 1024 : 0},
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
