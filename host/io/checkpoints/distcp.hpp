// PyTorch's distributed checkpoints: a pickled .metadata that lists each tensor's chunks, and
// .distcp files that hold the chunks as small torch.save archives, or in safetensors.
#pragma once

#include <functional>

#include "io/checkpoints/tree.hpp"

namespace gramscope::detail {

/// Each tensor whole, however it was sharded. There is `metadata` for the checkpoint, or for each
/// rank. `open` gives a file by its plain name.
Tree read_distcp(const std::vector<SharedBytes>& metadata,
                 const std::function<SharedBytes(const std::string&)>& open);

}  // namespace gramscope::detail
