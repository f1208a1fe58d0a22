#pragma once

#include "backend/cuda_module.hpp"

namespace gramscope::detail {

/// Loads the module from beside the library, or from GRAMSCOPE_CUDA_MODULE. Throws `failed`.
const CudaModule& load_cuda_module();

/// Null until `load_cuda_module` has succeeded.
const CudaModule* loaded_cuda_module();

/// False where loading the module, which is slow, cannot lead to a GPU.
bool has_nvidia_driver();

/// Whether the caller's own code may have made a GPU current.
bool is_cuda_driver_loaded();

}  // namespace gramscope::detail
