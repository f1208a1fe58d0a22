// From a centred Gram matrix to principal components.
#pragma once

#include "core/eigenpairs.hpp"
#include "core/job.hpp"
#include "core/statistics.hpp"
#include "gramscope/pca.hpp"
#include "pca/gram.hpp"

namespace gramscope::detail {

/// Validates the shape and the options. Throws `too_large` unless the Gram matrix of the shorter
/// side fits, both with `summing_bytes` in all while it is summed, and with its eigensolver.
void check_pca_size(Backend& device, const MemoryBudget& budget, Index rows, Index dims,
                    const PcaOptions& options, double summing_bytes);

/// The work of summing a Gram matrix over these panels, and of solving it.
Plan describe_pca(Backend& device, const PanelPlan& panels, const PcaOptions& options);

/// From the n × n side.
Components components_of(Job& job, const CentredGram& gram, Index dims, const PcaOptions& options);
/// The same where the eigenpairs are known. `owner` holds them and the matrix.
Components components_of(Backend& owner, const CentredGram& gram, Eigenpairs pairs, Index dims,
                         const PcaOptions& options, Log& log);

/// For more rows than columns: by the d × d side, in two passes over blocks of rows, in float64.
PanelPlan plan_tall_pca(const Panels& panels, const PcaOptions& options, const MemoryBudget& budget,
                        const Backends& backends, Log& log);
Components tall_components(Job& job, Panels& panels, const PanelPlan& plan,
                           const PcaOptions& options);

/// Unit eigenvectors as rows become scores as columns: scaled by √λ, with fixed signs.
Matrix scores_from(const Matrix& vectors, const std::vector<double>& eigenvalues);

/// The first `count` values over `total`, or zeros where the total is zero.
std::vector<double> shares_of(const std::vector<double>& values, Index count, double total);

}  // namespace gramscope::detail
