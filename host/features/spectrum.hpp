// The leading eigenpairs of a centred kernel, whether or not it fits in memory.
#pragma once

#include "features/tiles.hpp"

namespace gramscope::detail {

struct KernelSpectrum {
  std::vector<double> values;  ///< Enough beyond the vectors for `count_isolated`, or all.
  Matrix vectors;              ///< Unit columns with fixed signs; two at least, if there are two.
  bool tiled = false;
};

/// With a team, all its ranks call it together, and it is the work that the job plans.
KernelSpectrum kernel_spectrum(Job& job, const UnitRows& rows, const Activation& activation,
                               const KernelOptions& options, Index vectors,
                               const Team* team = nullptr);

/// How many of the first `most` eigenvalues stand apart from the bulk that follows them.
Index count_isolated(const std::vector<double>& values, Index most, Index rows);

}  // namespace gramscope::detail
