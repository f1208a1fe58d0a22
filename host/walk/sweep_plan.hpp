// The plan of a sweep. Its members are numbered repeat by repeat, so that those with the same noise
// are adjacent.
#pragma once

#include <span>

#include "walk/walk_plan.hpp"

namespace gramscope::detail {

struct SweepPlan {
  std::vector<WalkPlan> settings;
  /// Members that are long, or few and wide, are each shared by all ranks and saved part-way, as
  /// the layers of a run are. Otherwise the members themselves are the items.
  bool splits_columns = false;
  Index group = 1;             ///< Members that are solved together.
  Index members_per_call = 1;  ///< Between two chances to save.
  /// For each setting, the most repeats whose noise is multiplied and filtered together.
  std::vector<Index> batches;
  Plan summary;
};

/// Validates the walks' shapes and the options, and throws `too_large`.
SweepPlan make_sweep_plan(Hardware hardware, std::span<const Walk> walks, Index repeats,
                          const PcaOptions& options);

/// Whether one product of the noise serves both.
bool have_same_noise(const Walk& one, const Walk& other);

}  // namespace gramscope::detail
