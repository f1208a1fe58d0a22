#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gramscope/context.hpp"
#include "gramscope/source.hpp"
#include "gramscope/verdict.hpp"

namespace gramscope {

enum class Spectrum {
  full,  ///< All min(n − 1, d) eigenvalues, by a dense solver.
  top,   ///< Only the `components` largest, by an iterative solver.
};

struct PcaOptions {
  Index components = 10;  ///< Fewer are returned when the data has fewer.
  Spectrum spectrum = Spectrum::full;
  Precision precision = Precision::mixed;
  // `simulate` does not use the next four.
  bool verdict = true;     ///< Take the rows as steps in time, and test them against a random walk.
  bool per_layer = false;  ///< Also judge each group of the source's parts, in the same pass.
  Index project = 0;       ///< First project onto this many Gaussian directions.
  std::uint64_t seed = 0;  ///< Of the sign flips and the projection.
  /// For `simulate` alone: Wishart draws for the band that a finite dimension puts around the
  /// prediction. Each costs an eigenproblem, and 39 give a 95% band.
  Index band_draws = 0;
  /// The optimiser's own momentum, or Adam's β₁, which bounds its memory for the verdict.
  double momentum = 0.99;
  /// The rising training step of each row, in place of those that the source knows.
  std::vector<Index> steps = {};
  bool keep_gram = false;  ///< Return the centred Gram matrix too, which `save` then writes.
  /// For `pca` alone: warn where `reliable_eigenvalues` is less than all.
  bool warn_of_rounding = true;
};

/// The principal components of n rows in d dimensions. K is the number of components returned.
struct Components {
  Index rows = 0;
  Index dims = 0;
  /// Of the centred Gram matrix, not divided by n. Descending, and never negative.
  std::vector<double> eigenvalues;
  /// How many leading eigenvalues are within the bound of the precision.
  Index reliable_eigenvalues = 0;
  /// The sum of all eigenvalues, whether or not they were computed.
  double total_variance = 0;
  /// n × K. In each column the first entry above a tenth of the largest magnitude is positive.
  Matrix scores;
  /// K shares of `total_variance`.
  std::vector<double> explained_variance_ratio;
  /// K squared overlaps with cos(πk(t − ½)/n); 1 for an ideal random walk.
  std::vector<double> cosine_content;
  /// For each row, its distance from the plane of the first two components (or the line of one).
  std::vector<double> plane_distance;
  /// Self-check: the largest relative gap between independent sums of the variance.
  double trace_error = 0;
  /// Self-check: the largest ‖Gu − λu‖ / λ₁.
  double residual = 0;
  /// On the relative error of every reliable eigenvalue.
  double error_bound = 0;
};

struct Layer {
  std::string name;
  Index dims = 0;
  double variance_share = 0;  ///< Of `total_variance`.
  double motion_share = 0;    ///< Of the summed squared steps.
  Verdict verdict;            ///< Without null bands.
};

struct PcaResult : Components {
  std::string input;
  PcaOptions options;
  RunInfo run;
  std::vector<Index> steps = {};            ///< Of the rows, where the source knows them.
  std::vector<std::string> row_names = {};  ///< Where the rows are files.
  std::vector<double> step_lengths = {};    ///< n − 1 of them; none with more rows than dimensions.
  std::vector<double> start_distances = {};  ///< n of them, likewise.
  Verdict verdict = {};
  std::vector<Layer> layers = {};
  Matrix gram = {};  ///< With `keep_gram`.
  /// The mean cosine between different steps, in at most 80 × 80 blocks of equally many steps.
  Matrix step_cosines = {};
  TrainingLog training_log = {};
  RunOptions reading = {};  ///< How the source was opened.
};

/// Exact PCA of the rows of `data`, which lies on the host or on the context's device and is not
/// changed. Waits for the result. Throws `invalid_input` for fewer than two rows or a value that is
/// not finite, `too_large` before allocating, and `failed` if a self-check is off.
GRAMSCOPE_API PcaResult pca(Context& context, ConstMatrixView data, const PcaOptions& options = {});

/// The same, reading `source` once in panels (twice when it has more rows than columns).
GRAMSCOPE_API PcaResult pca(Context& context, const Source& source, const PcaOptions& options = {});

}  // namespace gramscope
