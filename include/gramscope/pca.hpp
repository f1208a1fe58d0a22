#pragma once

#include <string>
#include <vector>

#include "gramscope/context.hpp"
#include "gramscope/source.hpp"

namespace gramscope {

enum class Spectrum {
  full,  ///< All min(n − 1, d) eigenvalues, by a dense solver.
  top,   ///< Only the `components` largest, by an iterative solver.
};

struct PcaOptions {
  Index components = 10;  ///< Fewer are returned when the data has fewer.
  Spectrum spectrum = Spectrum::full;
  Precision precision = Precision::mixed;
};

/// The principal components of n rows in d dimensions. K is the number of components returned.
struct Components {
  Index rows = 0;
  Index dims = 0;
  /// Of the centred Gram matrix, not divided by n. Descending, and never negative.
  std::vector<double> eigenvalues;
  /// How many leading eigenvalues stand above the rounding floor.
  Index reliable_eigenvalues = 0;
  /// The sum of all eigenvalues, whether or not they were computed.
  double total_variance = 0;
  /// n × K. In each column the first entry above a tenth of the largest magnitude is positive.
  Matrix scores;
  /// K shares of `total_variance`.
  std::vector<double> explained_variance_ratio;
  /// K squared overlaps with cos(πk(t − ½)/n); 1 for an ideal random walk.
  std::vector<double> cosine_content;
  /// Self-check: the largest relative gap between independent sums of the variance.
  double trace_error = 0;
  /// Self-check: the largest ‖Gu − λu‖ / λ₁.
  double residual = 0;
};

struct PcaResult : Components {
  std::string input;
  PcaOptions options;
  RunInfo run;
};

/// Exact PCA of the rows of `data`, which lies on the host or on the context's device and is not
/// changed. Waits for the result. Throws `invalid_input` for fewer than two rows or a value that is
/// not finite, `too_large` before allocating, and `failed` if a self-check is off.
GRAMSCOPE_API PcaResult pca(Context& context, ConstMatrixView data, const PcaOptions& options = {});

/// The same, reading `source` once in panels (twice when it has more rows than columns).
GRAMSCOPE_API PcaResult pca(Context& context, const Source& source, const PcaOptions& options = {});

}  // namespace gramscope
