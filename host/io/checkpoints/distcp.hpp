// PyTorch's distributed checkpoints: a pickled .metadata that lists each tensor's chunks, and
// .distcp files in which each chunk is a small torch.save archive.
#pragma once

#include <functional>

#include "io/checkpoints/named_tensor.hpp"

namespace gramscope::detail {

/// The model's tensors, each whole however it was sharded. `open` gives a file by its plain name.
Weights read_distcp(const Bytes& metadata,
                    const std::function<SharedBytes(const std::string&)>& open);

}  // namespace gramscope::detail
