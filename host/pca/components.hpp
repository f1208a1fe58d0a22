// From a centred Gram matrix to principal components.
#pragma once

#include "core/eigenpairs.hpp"
#include "gramscope/pca.hpp"
#include "pca/gram.hpp"

namespace gramscope::detail {

/// Validates the shape and the options. Throws `too_large` unless the Gram matrix of the shorter
/// side fits, both with `summing_bytes` in all while it is summed, and with its eigensolver.
void check_pca_job(Job& job, Index rows, Index dims, const PcaOptions& options,
                   double summing_bytes);

/// The plan of summing a Gram matrix over these panels, with `summing_bytes` in all, and solving
/// it.
Plan plan_of_pca(Job& job, Region whole, const Tiling& tiling, double summing_bytes,
                 const PcaOptions& options);

/// From the n × n side.
Components components_of(Job& job, const CentredGram& gram, Index dims, const PcaOptions& options);
/// The same where the eigenpairs are known. They and the matrix may lie on the host.
Components components_of(Job& job, const CentredGram& gram, Eigenpairs pairs, Index dims,
                         const PcaOptions& options);

/// By the d × d side, in two passes over the rows.
Components tall_components(Job& job, Panels& panels, const PcaOptions& options);

/// For each column k = 1.. of `scores`, its squared overlap with cos(πk(t − ½)/n).
std::vector<double> cosine_contents(const Matrix& scores);

/// Unit eigenvectors as rows become scores as columns: scaled by √λ, with fixed signs.
Matrix scores_from(const Matrix& vectors, const std::vector<double>& eigenvalues);

/// For each list of samples, its middle 95%; or its range, if it has fewer than 79.
NullBand band_of(std::vector<std::vector<double>> samples);

/// The first `count` values over `total`, or zeros where the total is zero.
std::vector<double> shares_of(const std::vector<double>& values, Index count, double total);

}  // namespace gramscope::detail
