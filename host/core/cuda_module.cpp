#include "core/cuda_module.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "core/text.hpp"
#include "gramscope/context.hpp"

namespace gramscope::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOverride = "GRAMSCOPE_CUDA_MODULE";

std::atomic<const CudaModule*> loaded_module = nullptr;

fs::path module_path() {
  if (const char* path = std::getenv(kOverride)) return path;
  Dl_info self{};
  dladdr(reinterpret_cast<const void*>(&module_path), &self);
  return fs::path(self.dli_fname != nullptr ? self.dli_fname : "")
      .replace_filename("libgramscope_cuda.so");
}

const CudaModule& open_module() {
  const fs::path path = module_path();
  if (std::error_code error; !fs::exists(path, error)) {
    throw Error(ErrorKind::failed, "there is no CUDA module " + own_name(path) +
                                       "; build gramscope where the CUDA toolkit is installed");
  }
  // Never closed: backends and exceptions point into it.
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* symbol = handle != nullptr ? dlsym(handle, kCudaModuleSymbol) : nullptr;
  if (symbol == nullptr) {
    // The message may reach a result, which holds no paths.
    std::string cause = dlerror();
    if (cause.starts_with(path.string())) cause.replace(0, path.string().size(), own_name(path));
    throw Error(ErrorKind::failed, "the CUDA module does not load: " + cause);
  }
  const auto& module = *static_cast<const CudaModule*>(symbol);
  if (module.version != version()) {
    throw Error(ErrorKind::failed, own_name(path) + " is of version " + module.version +
                                       ", but the library is " + std::string(version()));
  }
  loaded_module = &module;
  return module;
}

}  // namespace

const CudaModule& load_cuda_module() {
  static const CudaModule& module = open_module();
  return module;
}

const CudaModule* loaded_cuda_module() { return loaded_module; }

bool is_cuda_driver_loaded() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver != nullptr) dlclose(driver);
  return driver != nullptr || std::getenv(kOverride) != nullptr;
}

bool has_nvidia_driver() {
  if (std::getenv(kOverride) != nullptr) return true;
  // The driver's control device on Linux, and on Linux under Windows.
  std::error_code error;
  return fs::exists("/dev/nvidiactl", error) || fs::exists("/dev/dxg", error);
}

}  // namespace gramscope::detail
