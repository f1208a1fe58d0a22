// What the library and its CUDA module, which is loaded at run time, know of each other.
#pragma once

#include <memory>
#include <string>

#include "backend/backend.hpp"
#include "gramscope/context.hpp"

namespace gramscope::detail {

struct CudaModule {
  /// Comes first, and must equal the library's: the seam is no stable interface.
  const char* version;
  /// Throws `failed`, with the reason, where there is no usable driver or device.
  int (*device_count)();
  std::string (*describe_device)(int device);
  std::string (*describe_libraries)();
  std::unique_ptr<Backend> (*make_backend)(int device, const ContextOptions& options);
  int (*current_device)();
  void (*release_memory)();
  /// Creates no context on the device, and queues nothing.
  Traits (*traits)(int device);
};

inline constexpr const char* kCudaModuleSymbol = "gramscope_cuda_module";

}  // namespace gramscope::detail
