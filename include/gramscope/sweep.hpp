#pragma once

#include <span>
#include <vector>

#include "gramscope/walk.hpp"

namespace gramscope {

/// The repeats of one walk. Row r of a matrix is what `simulate` gives, to rounding, with r added
/// to `walk.repeat`.
struct Ensemble {
  Walk walk;
  Prediction prediction;
  Matrix eigenvalues;
  Matrix cosine_content;
  std::vector<double> total_variances;
  /// The fewest eigenvalues that any member has above its rounding floor.
  Index reliable_eigenvalues = 0;
  /// For each eigenvalue over the members: its mean, its standard deviation (0 for one member), and
  /// its quantiles at 2.5%, 50% and 97.5%.
  std::vector<double> means;
  std::vector<double> deviations;
  NullBand band;
};

struct SweepResult {
  std::vector<Ensemble> ensembles;
  PcaOptions options;
  RunInfo run;
};

/// Simulates each walk `repeats` times. Walks with one seed and size share their noise, which is
/// multiplied once for all of them. Waits for the result. Throws as `simulate` does.
GRAMSCOPE_API SweepResult sweep(Context& context, std::span<const Walk> walks, Index repeats,
                                const PcaOptions& options = {});

}  // namespace gramscope
