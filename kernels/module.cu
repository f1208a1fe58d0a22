// The one symbol that the module exports.
#include "backend.cuh"
#include "backend/cuda_module.hpp"
#include "buffers.cuh"

namespace gramscope::detail {
namespace {

std::string format_cuda_version(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

std::string describe_driver() {
  int version = 0;
  check(cudaDriverGetVersion(&version), "find the driver's version");
  return version == 0 ? "no NVIDIA driver" : "a driver for CUDA " + format_cuda_version(version);
}

int device_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw Error(ErrorKind::failed, "this machine has " + describe_driver() +
                                       ", and this build needs one for CUDA " +
                                       format_cuda_version(CUDART_VERSION));
  }
  check(status, "find a GPU");
  return count;
}

std::string describe_device(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "describe the device");
  return std::string(properties.name) + ", compute capability " + std::to_string(properties.major) +
         "." + std::to_string(properties.minor) + ", " +
         std::to_string(properties.totalGlobalMem >> 20U) + " MiB";
}

template <class Query>
std::string library_version(Query query) {
  int major = 0;
  int minor = 0;
  check(query(MAJOR_VERSION, &major), "find a library's version");
  check(query(MINOR_VERSION, &minor), "find a library's version");
  return std::to_string(major) + "." + std::to_string(minor);
}

std::string describe_libraries() {
  return "runtime " + format_cuda_version(CUDART_VERSION) + ", cuBLAS " +
         library_version(cublasGetProperty) + ", cuSOLVER " + library_version(cusolverGetProperty) +
         ", " + describe_driver();
}

std::unique_ptr<Backend> make_backend(int device, const ContextOptions& options) {
  return std::make_unique<CudaBackend>(device, options);
}

void release_idle_memory() {
  trim_pools();
  free_idle_buffers();
}

}  // namespace

extern "C" GRAMSCOPE_API const CudaModule gramscope_cuda_module{
    GRAMSCOPE_VERSION, device_count,   describe_device,     describe_libraries,
    make_backend,      current_device, release_idle_memory, device_traits};

}  // namespace gramscope::detail
