// `XsyevBatched` came with CUDA 12.6.2. The cuSOLVER that a process has loaded, perhaps for
// PyTorch, can be older than the one that we were built with, so we refer to it weakly.
#pragma once

#include "errors.cuh"

#if CUSOLVER_VERSION >= 11701
#pragma weak cusolverDnXsyevBatched_bufferSize
#pragma weak cusolverDnXsyevBatched
#endif

namespace gramscope::detail {

#if CUSOLVER_VERSION >= 11701
inline const auto kSizeBatch = &cusolverDnXsyevBatched_bufferSize;
inline const auto kSolveBatch = &cusolverDnXsyevBatched;
#else
inline constexpr std::nullptr_t kSizeBatch = nullptr, kSolveBatch = nullptr;
#endif

inline bool has_batched_solver() { return kSizeBatch != nullptr && kSolveBatch != nullptr; }

}  // namespace gramscope::detail
