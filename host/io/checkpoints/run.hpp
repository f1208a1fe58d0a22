// The steps of opening a run that are the same for files and for state dicts.
#pragma once

#include "io/checkpoints/order.hpp"
#include "io/checkpoints/source.hpp"

namespace gramscope::detail {

using ReadTrees = std::function<std::vector<Tree>(const Checkpoint&)>;

OrderEvidence evidence_from(const ReadTrees& read, const RunOptions& options);

/// Chooses the window and the weights, and matches any training log. `description` gains the
/// series' unit and notes.
std::unique_ptr<Source> open_series(const CheckpointSeries& series, const ReadTrees& read,
                                    RunDescription description, const RunOptions& options);

}  // namespace gramscope::detail
