#include "pca/components.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "core/products.hpp"
#include "core/symmetric.hpp"
#include "core/text.hpp"

namespace gramscope::detail {
namespace {

Index rank_bound(Index rows, Index dims) { return std::min(rows - 1, dims); }

Index count_reliable(const std::vector<double>& values, const CentredGram& gram) {
  const double solver_floor = values[0] * std::numeric_limits<double>::epsilon() *
                              static_cast<double>(std::max<Index>(gram.matrix.rows, 256));
  Index count = 0;
  for (; count < std::ssize(values); ++count) {
    const double product_floor = gram.floor.empty() ? 0 : gram.floor[count];
    if (values[count] <= solver_floor + product_floor) break;
  }
  return count;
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
  job.begin("eigenpairs");
  return leading_eigenpairs(job, gram.matrix, std::min(options.components, rank),
                            options.spectrum == Spectrum::full);
}

/// Fills in everything that does not need the scores, and returns the eigenvectors.
Array describe_spectrum(Job& job, const CentredGram& gram, Eigenpairs pairs,
                        const PcaOptions& options, Components& result) {
  const Index rank = rank_bound(result.rows, result.dims);
  const Index count = pairs.vectors.rows;
  const bool full = options.spectrum == Spectrum::full;
  result.eigenvalues = std::move(pairs.values);
  result.eigenvalues.resize(full ? rank : count);
  for (double& value : result.eigenvalues) value = std::max(0.0, value);
  result.total_variance = trace_of(job.holder_of(gram.matrix), gram.matrix);
  result.explained_variance_ratio = shares_of(result.eigenvalues, count, result.total_variance);
  result.reliable_eigenvalues = count_reliable(result.eigenvalues, gram);
  result.trace_error = gram.trace_error;
  result.residual = pairs.residual;

  if (result.total_variance == 0) {
    job.run.warnings.emplace_back("the data is constant, so its variance is zero");
  } else if (result.reliable_eigenvalues < std::ssize(result.eigenvalues)) {
    job.run.warnings.push_back(fmt::format(
        "only the first {} of {} eigenvalues stand above the rounding floor; the rest may be "
        "zero{}",
        format_count(result.reliable_eigenvalues), format_count(std::ssize(result.eigenvalues)),
        job.run.product == "float64" ? "" : " (--precision double lowers the floor)"));
  }
  return std::move(pairs.vectors);
}

}  // namespace

void check_pca_job(Job& job, Index rows, Index dims, const PcaOptions& options,
                   double summing_bytes) {
  if (rows < 2)
    reject("PCA needs at least two rows, but there {}", rows == 1 ? "is one" : "are none");
  if (dims < 1) reject("PCA needs at least one column, but there are none");
  if (options.components < 1) reject("components must be at least 1, not {}", options.components);
  const Index order = std::min(rows, dims);
  const Index count = std::min(options.components, rank_bound(rows, dims));
  const bool full = options.spectrum == Spectrum::full;
  const std::string what =
      fmt::format("PCA of {} rows in {} dimensions", format_count(rows), format_count(dims));
  job.require(summing_bytes, what, "use fewer rows");
  // Scores and their prediction, each with a working copy.
  const double results = bytes_of(rows, 4 * count + 16);
  job.require(
      bytes_of(order, order) + eigenpairs_bytes(job, order, count, full) + results, what,
      full ? "use --spectrum top, or fewer rows or components" : "use fewer rows or components");
}

Plan plan_of_pca(Job& job, Region whole, const Tiling& tiling, double summing_bytes,
                 const PcaOptions& options) {
  const auto [order, longer] = std::minmax(whole.rows, whole.cols);
  const Index count = std::min(options.components, rank_bound(whole.rows, whole.cols));
  const double square = bytes_of(order, order);
  const double solving =
      square + eigenpairs_bytes(job, order, count, options.spectrum == Spectrum::full);
  return {fmt::format("PCA of {} rows in {}", format_count(whole.rows),
                      counted(whole.cols, "dimension")),
          tiling.count(),
          tiling.height(),
          tiling.width(),
          std::max(summing_bytes, solving),
          square / 8 * static_cast<double>(longer),
          whole.rows > whole.cols ? 0 : square};
}

Components components_of(Job& job, const CentredGram& gram, Index dims, const PcaOptions& options) {
  return components_of(job, gram, solve(job, gram, rank_bound(gram.matrix.rows, dims), options),
                       dims, options);
}

Components components_of(Job& job, const CentredGram& gram, Eigenpairs pairs, Index dims,
                         const PcaOptions& options) {
  Backend& holder = job.holder_of(gram.matrix);
  Components result;
  result.rows = gram.matrix.rows;
  result.dims = dims;
  const Array vectors = describe_spectrum(job, gram, std::move(pairs), options, result);
  result.scores = scores_from(download(holder, vectors), result.eigenvalues);
  result.plane_distance =
      plane_distances(download_values(holder, diagonal_of(gram.matrix)), result.scores);
  result.cosine_content = cosine_contents(result.scores);
  return result;
}

Components tall_components(Job& job, Panels& panels, const PcaOptions& options) {
  Backend& device = job.device();
  const Region whole = panels.whole();
  check_pca_job(job, whole.rows, whole.cols, options, bytes_of(whole.cols, whole.cols));
  const Index count = std::min(options.components, whole.cols);
  const double row_bytes =
      bytes_of(2, whole.cols) + static_cast<double>(whole.cols * panels.bytes_per_entry());
  const Tiling blocks = Tiling::by_rows(
      whole, job.panel_size(whole.rows, row_bytes, bytes_of(whole.cols + count, whole.cols)));
  if (options.precision != Precision::float64) {
    job.run.notes.emplace_back("with more rows than dimensions, products are float64");
  }
  choose_products(job, Precision::float64);
  job.announce(plan_of_pca(
      job, whole, blocks,
      bytes_of(whole.cols, whole.cols) + row_bytes * static_cast<double>(blocks.height()),
      options));

  job.begin("gram");
  const Covariance covariance = sum_covariance(job, panels, blocks);
  Components result;
  result.rows = whole.rows;
  result.dims = whole.cols;
  const Array directions = describe_spectrum(
      job, covariance.gram, solve(job, covariance.gram, whole.cols, options), options, result);

  job.begin("scores");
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
    job.report(static_cast<double>(region.row) / static_cast<double>(whole.rows));
  });
  fix_signs(result.scores);
  result.plane_distance =
      plane_distances(download_values(device, rows_of(moments, 1, 1)), result.scores);
  result.cosine_content = cosine_contents(result.scores);
  return result;
}

std::vector<double> cosine_contents(const Matrix& scores) {
  const auto n = static_cast<double>(scores.rows());
  std::vector<double> contents(scores.cols());
  for (Index k = 0; k < scores.cols(); ++k) {
    const double frequency = std::numbers::pi * static_cast<double>(k + 1) / n;
    double overlap = 0;
    double squares = 0;
    for (Index t = 0; t < scores.rows(); ++t) {
      overlap += scores(t, k) * std::cos(frequency * (static_cast<double>(t) + 0.5));
      squares += scores(t, k) * scores(t, k);
    }
    if (squares > 0) contents[k] = std::min(1.0, overlap / squares * overlap * 2 / n);
  }
  return contents;
}

Matrix scores_from(const Matrix& vectors, const std::vector<double>& eigenvalues) {
  Matrix scores = transposed(vectors);
  for (Index row = 0; row < scores.rows(); ++row) {
    for (Index k = 0; k < scores.cols(); ++k) scores(row, k) *= std::sqrt(eigenvalues[k]);
  }
  fix_signs(scores);
  return scores;
}

NullBand band_of(std::vector<std::vector<double>> samples) {
  NullBand band;
  for (std::vector<double>& values : samples) {
    std::ranges::sort(values);
    const std::size_t tail = std::max<std::size_t>((values.size() + 1) / 40, 1) - 1;
    band.low.push_back(values[tail]);
    band.median.push_back(values[values.size() / 2]);
    band.high.push_back(values[values.size() - 1 - tail]);
  }
  return band;
}

std::vector<double> shares_of(const std::vector<double>& values, Index count, double total) {
  std::vector<double> shares(count);
  for (Index k = 0; k < count && total > 0; ++k) shares[k] = std::min(1.0, values[k] / total);
  return shares;
}

}  // namespace gramscope::detail
