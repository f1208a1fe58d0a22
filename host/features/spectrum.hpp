// The leading eigenpairs of a centred kernel, whether or not it fits in memory.
#pragma once

#include "distributed/driver.hpp"
#include "features/spectrum_plan.hpp"
#include "features/tiles.hpp"

namespace gramscope::detail {

struct KernelSpectrum {
  std::vector<double> values;  ///< Enough beyond the vectors for `count_isolated`, or all.
  Matrix vectors;              ///< Unit columns with fixed signs; two at least, if there are two.
};

KernelSpectrum kernel_spectrum(Job& job, Driver& driver, const UnitRows& rows,
                               const Activation& activation, const KernelOptions& options,
                               const SpectrumPlan& plan);

/// The whole of it, in float64 on the device.
Array centred_kernel(Job& job, Driver& driver, const UnitRows& rows,
                     const PreparedActivation& activation, const KernelOptions& options,
                     const TilePlan& plan);

}  // namespace gramscope::detail
