#include "bench/references.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/text.hpp"
#include "features/matching.hpp"

namespace gramscope::detail {
namespace {

/// NaN wins.
double larger_error(double one, double other) {
  return std::isnan(one) || one > other ? one : other;
}

void require_of_result(bool holds, const std::string& otherwise) {
  if (!holds) throw Error(ErrorKind::failed, otherwise);
}

void subtract_row_means(Matrix& matrix) {
  for (Index row = 0; row < matrix.rows(); ++row) {
    const std::span values(&matrix(row, 0), matrix.cols());
    const double mean =
        std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
    for (double& value : values) value -= mean;
  }
}

/// The scores as centred rows.
Matrix score_rows(const Components& result) {
  const Matrix& scores = result.scores;
  require_of_result(scores.cols() > 0 && scores.rows() == result.rows &&
                        std::ssize(result.eigenvalues) >= scores.cols(),
                    "the result lacks components");
  Matrix rows(scores.cols(), scores.rows());
  for (Index t = 0; t < scores.rows(); ++t) {
    for (Index k = 0; k < scores.cols(); ++k) rows(k, t) = scores(t, k);
  }
  subtract_row_means(rows);
  return rows;
}

/// Writes the columns of a matrix from this one on into a float64 panel.
using ColumnReader = std::function<void(Index first_col, MatrixView panel)>;

/// V X Xᵀ for a few rows V, and a matrix X of `cols` columns.
Matrix times_gram_of(Job& job, const Matrix& vectors, Index cols, const ColumnReader& read) {
  constexpr double kFewestCols = 16;
  Backend& device = job.device();
  const Index rows = vectors.cols();
  const double panel_bytes =
      std::min(static_cast<double>(device.traits().ideal_panel_bytes), job.budget.available() / 4);
  const Index width =
      std::min(cols, static_cast<Index>(std::max(panel_bytes / bytes_of(rows, 1), kFewestCols)));
  const Array left = upload(device, vectors.view());
  const Array buffer(device, rows, width);
  const Array projections(device, left.rows, width);
  const Array images = Array::zeros(device, left.rows, rows);
  for (Index col = 0; col < cols; col += width) {
    job.stop.check();
    const MatrixView panel = cols_of(buffer, 0, std::min(width, cols - col));
    const MatrixView projected = cols_of(projections, 0, panel.cols);
    read(col, panel);
    device.gemm(1, left, Transpose::no, panel, Transpose::no, 0, projected);
    device.gemm(1, projected, Transpose::no, panel, Transpose::yes, 1, images);
  }
  return download(device, images);
}

/// Row k of `images` is G times row k of `scores`, but for its mean.
double eigenpair_error(const std::vector<double>& values, const Matrix& scores, Matrix images) {
  subtract_row_means(images);
  double error = 0;
  for (Index k = 0; k < scores.rows(); ++k) {
    double squares = 0, rayleigh = 0, residual = 0;
    for (Index t = 0; t < scores.cols(); ++t) {
      const double gap = images(k, t) - values[k] * scores(k, t);
      squares += scores(k, t) * scores(k, t);
      rayleigh += scores(k, t) * images(k, t);
      residual += gap * gap;
    }
    error = larger_error(error, std::abs(rayleigh / squares / values[k] - 1));
    error = larger_error(error, std::sqrt(residual / squares) / (2 * values[0]));
    // A column of scores has the length √λ.
    error = larger_error(error, std::abs(std::sqrt(squares / values[k]) - 1));
  }
  return error;
}

}  // namespace

double components_error(Job& job, ConstMatrixView data, const Components& result) {
  const Matrix scores = score_rows(result);
  const auto read = [&](Index col, MatrixView panel) {
    job.device().axpby(1, cols_of(data, col, panel.cols), 0, panel);
  };
  return eigenpair_error(result.eigenvalues, scores, times_gram_of(job, scores, data.cols, read));
}

double simulation_error(Job& job, const SimulationResult& result) {
  // The walk is L Ξ/√d, where L runs xₜ = (1 − α) xₜ₋₁ + ξₜ forwards, and Lᵀ runs it backwards.
  const Walk& walk = result.walk;
  const double kept = 1 - walk.alpha;
  const Matrix scores = score_rows(result);
  Matrix weights = scores;
  for (Index k = 0; k < weights.rows(); ++k) {
    for (Index t = walk.steps - 2; t >= 0; --t) weights(k, t) += kept * weights(k, t + 1);
  }
  Matrix images = times_gram_of(job, weights, walk.dims, [&](Index col, MatrixView panel) {
    job.device().noise({.seed = walk.seed, .first_col = col, .repeat = walk.repeat}, panel);
  });
  for (Index k = 0; k < images.rows(); ++k) {
    double position = 0;
    for (Index t = 0; t < walk.steps; ++t)
      images(k, t) = position = kept * position + images(k, t) / static_cast<double>(walk.dims);
  }
  return eigenpair_error(result.eigenvalues, scores, std::move(images));
}

double ensemble_error(Context& cpu, const Ensemble& ensemble) {
  const Matrix& values = ensemble.eigenvalues;
  const Index n = ensemble.walk.steps;
  require_of_result(values.rows() > 0 && values.cols() == n - 1, "the result lacks eigenvalues");
  // The total variance scatters by at most √(2/d) of its mean, and no member by ten times that.
  const double reach = 10 * std::sqrt(2 / static_cast<double>(ensemble.walk.dims));
  for (Index member = 0; member < values.rows(); ++member) {
    const double total = std::reduce(&values(member, 0), &values(member, 0) + values.cols());
    require_of_result(std::abs(total / ensemble.prediction.total_variance - 1) <= reach,
                      fmt::format("member {} is far from the predicted variance", member));
  }

  const Job job(cpu);
  Backend& host = job.host();
  double error = 0;
  for (const Index member : {Index{0}, values.rows() / 2, values.rows() - 1}) {
    Walk walk = ensemble.walk;
    walk.repeat += member;
    Matrix path(n, walk.dims), centred(walk.dims, n), gram(n, n), leading(1, n);
    generate_trajectory(cpu, walk, path.view());
    host.transpose(path.view(), centred.view());
    subtract_row_means(centred);
    host.gemm(1, centred.view(), Transpose::yes, centred.view(), Transpose::no, 0, gram.view());
    const std::vector<double> exact = host.eigh(gram.view(), leading.view(), [](double) {});
    for (Index k = 0; k < values.cols(); ++k)
      error = larger_error(error, std::abs(values(member, k) / exact[k] - 1));
  }
  return error;
}

double relu_kernel_error(const Backends& backends, ConstMatrixView data, ConstMatrixView kernel) {
  const Index n = data.rows;
  require_of_result(kernel.rows == n && kernel.cols == n && kernel.type == ElementType::float32,
                    "the kernel has another shape or type");
  const auto dot = [&](Index i, Index j) {
    return std::inner_product(data.row<float>(i), data.row<float>(i) + data.cols,
                              data.row<float>(j), 0.0, std::plus(), std::multiplies<double>());
  };
  std::vector<double> norms(n);
  for (Index i = 0; i < n; ++i) norms[i] = std::sqrt(dot(i, i));
  std::vector<float> entries(n);
  double error = 0;
  for (const Index i : {Index{0}, n / 3, 2 * n / 3, n - 1}) {
    backends.owner_of(kernel).copy(rows_of(kernel, i, 1), view_of(entries.data(), 1, n));
    for (Index j = 0; j < n; ++j) {
      // Φᵢⱼ = ‖xᵢ‖ ‖xⱼ‖ (c arccos(−c) + √(1 − c²)) / 2π for the cosine c, so Φᵢᵢ = ‖xᵢ‖²/2.
      const double c = std::min(dot(i, j) / (norms[i] * norms[j]), 1.0);
      const double expected = (c * std::acos(-c) + std::sqrt(1 - c * c)) / std::numbers::pi;
      error = larger_error(error, std::abs(2 * entries[j] / (norms[i] * norms[j]) - expected));
    }
  }
  return error;
}

double clustering_error(const ClusterResult& result, Index classes) {
  Matrix confusion(classes, classes);
  for (Index row = 0; row < std::ssize(result.labels); ++row) {
    const Index label = result.labels[row];
    require_of_result(label >= 0 && label < classes, fmt::format("a row has the label {}", label));
    ++confusion(row % classes, label);
  }
  return 1 - best_matching(confusion) / static_cast<double>(result.rows.size());
}

void check_unit_walk_verdict(const Verdict& verdict) {
  // The fit also finds a decay and a pull, whose errors move the length by some hundredths.
  constexpr double kReach = 0.1;
  require_of_result(verdict.random_walk && verdict.fit, "there is no verdict: " + verdict.withheld);
  require_of_result(std::abs(verdict.fit->noise - 1) <= kReach,
                    fmt::format("the fit finds steps of length {:.3g}, not 1", verdict.fit->noise));
}

}  // namespace gramscope::detail
