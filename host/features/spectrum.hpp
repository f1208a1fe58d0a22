// The leading eigenpairs of a centred kernel, whether or not it fits in memory.
#pragma once

#include "core/eigenpairs.hpp"
#include "features/tiles.hpp"

namespace gramscope::detail {

struct KernelSpectrum {
  std::vector<double> values;  ///< Enough beyond the vectors for `count_isolated`, or all.
  Matrix vectors;              ///< Unit columns with fixed signs; two at least, if there are two.
  bool tiled = false;
};

struct SpectrumPlan {
  KrylovPlan krylov;
  bool dense = false;  ///< All eigenvalues, by the dense solver.
  bool tiled = false;  ///< The kernel is made again for each product, and never stored.
  TilePlan tiles;
  Plan summary;
};

/// For `vectors` eigenvectors of the kernel of rows × cols data. With a team, all its ranks call
/// this and `kernel_spectrum` together.
SpectrumPlan plan_spectrum(Backend& device, MemoryBudget budget, Index rows, Index cols,
                           const KernelOptions& options, Index vectors, const Team& team = {});
KernelSpectrum kernel_spectrum(Job& job, const UnitRows& rows, const Activation& activation,
                               const KernelOptions& options, const SpectrumPlan& plan,
                               const Team& team = {});

/// The whole of it, in float64 on the device.
Array centred_kernel(Job& job, const UnitRows& rows, const PreparedActivation& activation,
                     const KernelOptions& options, const TilePlan& plan, const Team& team = {});

/// How many of the first `most` eigenvalues stand apart from the bulk that follows them.
Index count_isolated(const std::vector<double>& values, Index most, Index rows);

}  // namespace gramscope::detail
