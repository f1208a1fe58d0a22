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
  Matrix gram;  ///< Centred. Left out for one run, unless it is asked for.
};

/// `whole` describes `panels`, which hold the rows of the `runs` one after another. Stops a dry
/// run.
Analysed analyse_runs(Job& job, const Source& whole, Panels& panels,
                      std::span<const Source* const> runs, const PcaOptions& options);

}  // namespace gramscope::detail
