#include "core/cuda_module.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>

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
    throw Error(ErrorKind::failed, "there is no CUDA module at " + path.string() +
                                       "; build gramscope where the CUDA toolkit is installed");
  }
  // Never closed: backends and exceptions point into it.
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* symbol = handle != nullptr ? dlsym(handle, kCudaModuleSymbol) : nullptr;
  if (symbol == nullptr) {
    throw Error(ErrorKind::failed, std::string("the CUDA module does not load: ") + dlerror());
  }
  const auto& module = *static_cast<const CudaModule*>(symbol);
  if (module.version != version()) {
    throw Error(ErrorKind::failed, path.string() + " is of version " + module.version +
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

bool may_have_gpu() {
  if (std::getenv(kOverride) != nullptr) return true;
  // The driver's control device on Linux, and on Linux under Windows.
  std::error_code error;
  return fs::exists("/dev/nvidiactl", error) || fs::exists("/dev/dxg", error);
}

}  // namespace gramscope::detail
