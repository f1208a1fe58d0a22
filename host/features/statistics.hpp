#pragma once

#include "core/job.hpp"
#include "gramscope/mixture.hpp"

namespace gramscope::detail {

/// Fills in t, τ and the two separations, given the means, S, and each class's tr C and size.
void complete_statistics(Backend& host, const std::vector<double>& traces,
                         const std::vector<Index>& sizes, ClassStatistics& statistics);

/// From float32 or float64 rows on the device. Throws `too_large`.
ClassStatistics statistics_of(Job& job, ConstMatrixView rows, std::span<const Index> labels);

}  // namespace gramscope::detail
