#pragma once

#include "gramscope/files.hpp"
#include "io/checkpoints/named_tensor.hpp"
#include "io/checkpoints/order.hpp"

namespace gramscope::detail {

/// One row a checkpoint, with the tensors matched by name. It reads every header now, or takes each
/// checkpoint's tensors from `load`.
std::unique_ptr<Source> open_checkpoints(
    std::string name, CheckpointSeries series, const RunOptions& options,
    const std::function<Weights(const Checkpoint&)>& load = {});

}  // namespace gramscope::detail
