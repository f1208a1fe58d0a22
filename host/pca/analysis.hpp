// One pass that sums the Gram matrix of one or more runs, layer by layer, and what follows from it.
#pragma once

#include <span>

#include "core/job.hpp"
#include "core/panels.hpp"
#include "gramscope/pca.hpp"

namespace gramscope::detail {

struct Analysed {
  Components joint;
  std::vector<PcaResult> runs;
  Matrix gram;  ///< Centred, where it is asked for.
  /// For several runs: as `displacements.hpp` describes them, and the squared norm of each row.
  Matrix displacements;
  std::vector<double> squared_norms;
};

/// `whole` describes `panels`, which hold the rows of the `runs` one after another. Stops a dry
/// run.
Analysed analyse_runs(Job& job, const Source& whole, Panels& panels,
                      std::span<const Source* const> runs, const PcaOptions& options);

}  // namespace gramscope::detail
