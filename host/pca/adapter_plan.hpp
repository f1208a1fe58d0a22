// The plan of the pass that sums the inner products of LoRA's updates.
#pragma once

#include <span>

#include "distributed/planning.hpp"

namespace gramscope::detail {

/// What the pass takes at a time: one module's update, or a stretch of another tensor.
struct AdapterItem {
  std::string name;  ///< Of its part.
  Index layer = 0;
  Index first = 0;  ///< Its columns.
  Index count = 0;
  /// The ranks of its factors, summed over all checkpoints. It is 0 unless all runs have factors.
  Index factor_rows = 0;
  Index factor_cols = 0;  ///< Of both factors together.
};

/// All columns of `whole`, which holds the rows of the `runs`. Empty unless one is an adapter.
std::vector<AdapterItem> adapter_items(const Source& whole, std::span<const Source* const> runs,
                                       bool per_layer);

struct AdapterPlan {
  /// For each item: whether its Gram matrix comes from those of its factors. For a small module, or
  /// many checkpoints, forming the update costs less.
  std::vector<bool> from_factors;
  Index panel_entries = 0;
  Index order = 0;  ///< Of the largest Gram matrix.

  /// The columns in a panel of so many rows.
  Index panel_cols(Index rows) const;
};

/// Adds the pass to the summary, and reserves its result. Throws `too_large`.
AdapterPlan plan_adapters(Hardware& hardware, Index rows, std::span<const AdapterItem> items,
                          Plan& summary);

}  // namespace gramscope::detail
