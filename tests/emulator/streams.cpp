// Devices, streams and events. Work runs as late as the program's waits allow.
#include <cuda.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <set>

#include "emulator.hpp"

namespace {

thread_local int current_device = 0;
/// A thread has no context until it selects a device, and `cudaGetDevice` then repeats its last.
thread_local bool has_context = false;
int contexts[2];

CUresult get_context(CUcontext* context) {
  *context = has_context ? reinterpret_cast<CUcontext>(&contexts[current_device]) : nullptr;
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext context) {
  has_context = context != nullptr;
  if (has_context) current_device = static_cast<int>(reinterpret_cast<int*>(context) - contexts);
  return CUDA_SUCCESS;
}

/// Which of the two devices each number stands for.
std::string visible_devices() {
  const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES");
  std::string devices = chosen != nullptr ? chosen : "0,1";
  std::erase(devices, ',');
  return devices.substr(0, devices.find_first_not_of("01"));
}

struct Queue {
  int device = current_device;
  std::deque<std::function<void()>> waiting;
  std::size_t started = 0;
  std::size_t drained = 0;

  std::size_t end() const { return started + waiting.size(); }

  void run_until(std::size_t position) {
    if (started >= position) return;
    const emulator::DeviceAccess access;
    while (started < position) {
      const std::function<void()> work = std::move(waiting.front());
      waiting.pop_front();
      ++started;
      work();
    }
    if (waiting.empty()) ++drained;
  }
};

std::set<std::shared_ptr<Queue>> queues;

}  // namespace

struct CUstream_st {
  std::shared_ptr<Queue> queue = *queues.insert(std::make_shared<Queue>()).first;
};

struct CUevent_st {
  std::shared_ptr<Queue> queue;
  std::size_t position = 0;

  void wait() const {
    if (queue) queue->run_until(position);
  }
};

namespace emulator {

void fault(const std::string& message) {
  std::fprintf(stderr, "emulator: %s\n", message.c_str());
  std::abort();
}

Counts& counts() {
  static Counts all;
  return all;
}

std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  const auto guard = lock();
  if (stream == nullptr) fault("work on the default stream");
  if (stream->queue->device != current_device) fault("work on a stream of another device");
  stream->queue->waiting.push_back(std::move(work));
}

std::size_t times_drained(cudaStream_t stream) { return stream->queue->drained; }

}  // namespace emulator

using emulator::lock;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const auto guard = lock();
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto guard = lock();
  stream->queue->run_until(stream->queue->end());
  emulator::release_from_pools();
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto guard = lock();
  cudaStreamSynchronize(stream);
  queues.erase(stream->queue);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  const auto guard = lock();
  for (const auto& queue : queues) queue->run_until(queue->end());
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto guard = lock();
  *event = {stream->queue, stream->queue->end()};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto guard = lock();
  event->wait();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  emulator::enqueue(stream, [as_recorded = *event] { as_recorded.wait(); });
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(visible_devices().size());
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= std::ssize(visible_devices())) return cudaErrorInvalidDevice;
  const auto guard = lock();
  ++emulator::counts().selections[device];
  current_device = device;
  has_context = true;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*status*/) {
  *function = nullptr;
  if (name == std::string("cuCtxGetCurrent")) *function = reinterpret_cast<void*>(get_context);
  if (name == std::string("cuCtxSetCurrent")) *function = reinterpret_cast<void*>(set_context);
  return cudaSuccess;
}

/// Device 0 poses as an H100. Device 1 poses as a T4, without bfloat16, fast float64 or memory
/// pools.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
  static const std::map<cudaDeviceAttr, std::array<int, 2>> attributes{
      {cudaDevAttrComputeCapabilityMajor, {9, 7}},
      {cudaDevAttrComputeCapabilityMinor, {0, 5}},
      {cudaDevAttrMultiProcessorCount, {132, 40}},
      {cudaDevAttrClockRate, {1'980'000, 1'590'000}},
      {cudaDevAttrSingleToDoublePrecisionPerfRatio, {2, 32}},
      {cudaDevAttrMemoryClockRate, {2'619'000, 5'001'000}},
      {cudaDevAttrGlobalMemoryBusWidth, {5120, 256}}};
  if (!attributes.contains(which)) return cudaErrorInvalidValue;
  *value = attributes.at(which)[visible_devices().at(device) - '0'];
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  std::snprintf(properties->name, sizeof properties->name, "test emulator, not a GPU");
  cudaDeviceGetAttribute(&properties->major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&properties->minor, cudaDevAttrComputeCapabilityMinor, device);
  properties->memoryPoolsSupported = visible_devices().at(device) == '0' ? 1 : 0;
  std::size_t free = 0;
  return cudaMemGetInfo(&free, &properties->totalGlobalMem);
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = 0;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "invalid argument";
}
