#pragma once

#include "backend/cuda_module.hpp"

namespace gramscope::detail {

/// Loads the module from beside the library, or from GRAMSCOPE_CUDA_MODULE. Throws `failed`.
const CudaModule& load_cuda_module();

/// Null until `load_cuda_module` has succeeded.
const CudaModule* loaded_cuda_module();

/// False where loading the module, which is slow, cannot lead to a GPU.
bool may_have_gpu();

}  // namespace gramscope::detail
