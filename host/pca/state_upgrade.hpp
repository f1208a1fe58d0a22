#pragma once

#include "distributed/state_file.hpp"

namespace gramscope::detail {

/// For any call that sums a Gram matrix. `run_rows` are those of the runs of `pca` or `compare`.
Upgrade state_upgrade(std::vector<Index> run_rows = {});

}  // namespace gramscope::detail
