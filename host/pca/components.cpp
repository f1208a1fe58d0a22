#include "pca/components.hpp"

#include <cmath>

#include "core/options.hpp"
#include "core/symmetric.hpp"
#include "core/text.hpp"
#include "pca/covariance.hpp"

namespace gramscope::detail {
namespace {

Index rank_bound(Index rows, Index dims) { return std::min(rows - 1, dims); }

/// Counts the leading eigenvalues whose error is within the mode's promise.
void count_reliable(const CentredGram& gram, bool iterative, Precision precision,
                    Components& result) {
  const ErrorBound floor = float64_error(result.eigenvalues[0], iterative);
  for (const double value : result.eigenvalues) {
    double error = INFINITY;
    for (const ErrorBound& bound : gram.errors)
      error = std::min(error, (bound + floor).relative_at(value));
    if (!(error <= promised_error(precision))) return;
    result.error_bound = error;
    ++result.reliable_eigenvalues;
  }
}

std::vector<double> plane_distances(std::vector<double> squared_norms, const Matrix& scores) {
  for (Index row = 0; row < scores.rows(); ++row) {
    for (Index k = 0; k < std::min<Index>(2, scores.cols()); ++k)
      squared_norms[row] -= scores(row, k) * scores(row, k);
    squared_norms[row] = std::sqrt(std::max(0.0, squared_norms[row]));
  }
  return squared_norms;
}

Eigenpairs solve(Job& job, const CentredGram& gram, Index rank, const PcaOptions& options) {
  job.progress.begin("eigenpairs");
  return leading_eigenpairs(job.backends, gram.matrix, std::min(options.components, rank),
                            options.spectrum == Spectrum::full, job.budget,
                            job.progress.callback());
}

/// Fills in everything that does not need the scores, and returns the eigenvectors.
Array describe_spectrum(Backend& owner, const CentredGram& gram, Eigenpairs pairs,
                        const PcaOptions& options, Components& result, Log& log) {
  const Index rank = rank_bound(result.rows, result.dims);
  const Index count = pairs.vectors.rows;
  const bool full = options.spectrum == Spectrum::full;
  result.eigenvalues = std::move(pairs.values);
  result.eigenvalues.resize(full ? rank : count);
  for (double& value : result.eigenvalues) value = std::max(0.0, value);
  result.total_variance = trace_of(owner, gram.matrix);
  result.explained_variance_ratio = shares_of(result.eigenvalues, count, result.total_variance);
  count_reliable(gram, !full, log.precision, result);
  result.trace_error = gram.trace_error;
  result.residual = pairs.residual;

  if (result.total_variance == 0) {
    log.warn(Topic::input, "the data is constant, so its variance is zero");
  } else if (result.reliable_eigenvalues < std::ssize(result.eigenvalues)) {
    const bool coarse = log.precision == Precision::fast;
    log.warn(
        Topic::rounding_floor,
        fmt::format(
            "only the first {} of {} eigenvalues are known to be within {:g} of their size; {}",
            format_count(result.reliable_eigenvalues), format_count(std::ssize(result.eigenvalues)),
            promised_error(log.precision),
            coarse ? "bfloat16 products are too coarse for the rest on this data, so use " +
                         option::mixed()
                   : "the rest are below the rounding floor, and may be zero"));
  }
  return std::move(pairs.vectors);
}

}  // namespace

void check_pca_size(Backend& device, const MemoryBudget& budget, Index rows, Index dims,
                    const PcaOptions& options, double summing_bytes) {
  if (rows < 2)
    reject("PCA needs at least two rows, but there {}", rows == 1 ? "is one" : "are none");
  if (dims < 1) reject("PCA needs at least one column, but there are none");
  if (options.components < 1) reject("components must be at least 1, not {}", options.components);
  const Index order = std::min(rows, dims);
  const Index count = std::min(options.components, rank_bound(rows, dims));
  const bool full = options.spectrum == Spectrum::full;
  const std::string what =
      fmt::format("PCA of {} rows in {} dimensions", format_count(rows), format_count(dims));
  budget.require(summing_bytes, what, "use fewer rows");
  // Scores and their prediction, each with a working copy.
  const double results = bytes_of(rows, 4 * count + 16);
  budget.require(bytes_of(order, order) + eigenpairs_bytes(device, order, count, full) + results,
                 what,
                 full ? "use " + option::top() + ", or fewer rows or components"
                      : "use fewer rows or components");
}

Plan describe_pca(Backend& device, const PanelPlan& panels, const PcaOptions& options) {
  const Region whole = panels.whole;
  const Tiling tiling = panels.tiling();
  const auto [order, longer] = std::minmax(whole.rows, whole.cols);
  const Index count = std::min(options.components, rank_bound(whole.rows, whole.cols));
  const double square = bytes_of(order, order);
  const double solving =
      square + eigenpairs_bytes(device, order, count, options.spectrum == Spectrum::full);
  return {fmt::format("PCA of {} rows in {}", format_count(whole.rows),
                      counted(whole.cols, "dimension")),
          tiling.count(),
          tiling.height(),
          tiling.width(),
          std::max(panels.bytes, solving),
          square / 8 * static_cast<double>(longer),
          whole.rows > whole.cols ? 0 : square};
}

Components components_of(Job& job, const CentredGram& gram, Index dims, const PcaOptions& options) {
  return components_of(job.device(), gram,
                       solve(job, gram, rank_bound(gram.matrix.rows, dims), options), dims, options,
                       job.log);
}

Components components_of(Backend& owner, const CentredGram& gram, Eigenpairs pairs, Index dims,
                         const PcaOptions& options, Log& log) {
  Components result;
  result.rows = gram.matrix.rows;
  result.dims = dims;
  const Array vectors = describe_spectrum(owner, gram, std::move(pairs), options, result, log);
  result.scores = scores_from(download(owner, vectors), result.eigenvalues);
  result.plane_distance =
      plane_distances(download_values(owner, diagonal_of(gram.matrix)), result.scores);
  result.cosine_content = cosine_contents(result.scores);
  return result;
}

PanelPlan plan_tall_pca(const Panels& panels, const PcaOptions& options, const MemoryBudget& budget,
                        const Backends& backends, Log& log) {
  const Region whole = panels.whole();
  check_pca_size(backends.device, budget, whole.rows, whole.cols, options,
                 bytes_of(whole.cols, whole.cols));
  if (options.precision != Precision::float64)
    log.note(Topic::precision, "with more rows than dimensions, products are float64");
  log.multiplies_in(ElementType::float64);
  const Index count = std::min(options.components, whole.cols);
  return plan_panels(panels, {bytes_of(whole.cols + count, whole.cols), bytes_of(2, whole.cols)},
                     budget, backends, Cut::rows);
}

Components tall_components(Job& job, Panels& panels, const PanelPlan& plan,
                           const PcaOptions& options) {
  Backend& device = job.device();
  const Region whole = plan.whole;
  const Tiling blocks = plan.tiling();
  const Index count = std::min(options.components, whole.cols);
  job.progress.begin("gram");
  const Covariance covariance = sum_covariance(job.backends, job.progress, panels, blocks);
  Components result;
  result.rows = whole.rows;
  result.dims = whole.cols;
  const Array directions =
      describe_spectrum(device, covariance.gram, solve(job, covariance.gram, whole.cols, options),
                        options, result, job.log);

  job.progress.begin("scores");
  result.scores = Matrix(whole.rows, count);
  const Array centred(device, blocks.height(), whole.cols);
  const Array scores(device, blocks.height(), count);
  const Array moments = Array::zeros(device, 2, whole.rows);
  panels.for_each(blocks, [&](Region region, ConstMatrixView block) {
    device.whiten(block, covariance.means.values(), {}, rows_of(centred, 0, block.rows), {});
    device.add_row_moments(rows_of(centred, 0, block.rows),
                           cols_of(moments, region.row, block.rows));
    device.product(rows_of(centred, 0, block.rows), directions, {}, rows_of(scores, 0, block.rows));
    device.copy(rows_of(scores, 0, block.rows),
                rows_of(result.scores.view(), region.row, block.rows));
    job.progress.report(region.row, whole.rows);
  });
  fix_signs(result.scores);
  result.plane_distance =
      plane_distances(download_values(device, rows_of(moments, 1, 1)), result.scores);
  result.cosine_content = cosine_contents(result.scores);
  return result;
}

Matrix scores_from(const Matrix& vectors, const std::vector<double>& eigenvalues) {
  Matrix scores = transposed(vectors);
  for (Index row = 0; row < scores.rows(); ++row) {
    for (Index k = 0; k < scores.cols(); ++k) scores(row, k) *= std::sqrt(eigenvalues[k]);
  }
  fix_signs(scores);
  return scores;
}

std::vector<double> shares_of(const std::vector<double>& values, Index count, double total) {
  std::vector<double> shares(count);
  for (Index k = 0; k < count && total > 0; ++k) shares[k] = std::min(1.0, values[k] / total);
  return shares;
}

}  // namespace gramscope::detail
