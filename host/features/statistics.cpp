// M, t, S and τ from labelled data, and the asymptotic equivalent that is built from them.
#include "features/statistics.hpp"

#include <cmath>
#include <numeric>

#include "core/symmetric.hpp"
#include "core/text.hpp"
#include "features/rows.hpp"
#include "pca/covariance.hpp"

namespace gramscope {
namespace detail {
namespace {

std::vector<std::vector<Index>> members_of(std::span<const Index> labels, Index rows) {
  if (std::ssize(labels) != rows)
    reject("there are {} for {}", counted(std::ssize(labels), "label"), counted(rows, "row"));
  std::vector<std::vector<Index>> members;
  for (Index row = 0; row < rows; ++row) {
    if (labels[row] < 0 || labels[row] >= rows) reject("label {} is no class number", labels[row]);
    if (labels[row] >= std::ssize(members)) members.resize(labels[row] + 1);
    members[labels[row]].push_back(row);
  }
  for (std::size_t label = 0; label < members.size(); ++label) {
    if (members[label].empty()) reject("class {} has no rows", label);
  }
  return members;
}

double largest_eigenvalue(Backend& host, const Matrix& symmetric) {
  return host.eigh(symmetric.view(), {}, [](double) {}).front();
}

double sum_of_squares(Backend& device, ConstMatrixView matrix) {
  const Array moments = Array::zeros(device, 2, matrix.rows);
  device.add_row_moments(matrix, moments);
  return device.sum(rows_of(moments, 1, 1));
}

/// A class's scatter matrix ΩᵀΩ, or its centred rows Ω where there are fewer rows than dimensions.
/// tr(ΩₐᵀΩₐ Ω_bᵀΩ_b) comes from either.
struct Scatter {
  Array matrix;
  std::vector<double> mean;
  double trace = 0;
};

Scatter scatter_of(Job& job, ConstMatrixView rows, bool by_columns) {
  Backend& device = job.device();
  if (by_columns) {
    Driver driver = Driver::alone(job);
    const PanelPlan blocks{.whole = {0, 0, rows.rows, rows.cols},
                           .cut = Cut::rows,
                           .lines = std::min<Index>(1024, rows.rows)};
    Covariance covariance = sum_covariance(job, driver, *panels_of(job.backends, rows), blocks);
    const double trace = trace_of(device, covariance.gram.matrix);
    return {std::move(covariance.gram.matrix), download_values(device, covariance.means), trace};
  }
  const Normalization centring = normalization_of(device, rows);
  Array centred(device, rows.rows, rows.cols);
  device.whiten(rows, centring.means.values(), {}, centred, {});
  const double trace = sum_of_squares(device, centred);
  return {std::move(centred), download_values(device, rows_of(centring.means, kMean, 1)), trace};
}

double trace_of_product(Backend& device, const Scatter& a, const Scatter& b, bool by_columns) {
  const Array products(device, a.matrix.rows, b.matrix.rows);
  device.product(a.matrix, b.matrix, {}, products);
  return by_columns ? trace_of(device, products) : sum_of_squares(device, products);
}

}  // namespace

void complete_statistics(Backend& host, const std::vector<double>& traces,
                         const std::vector<Index>& sizes, ClassStatistics& statistics) {
  const Index count = std::ssize(sizes);
  const auto p = static_cast<double>(statistics.means.cols());
  const double mean_trace = std::inner_product(traces.begin(), traces.end(), sizes.begin(), 0.0) /
                            std::accumulate(sizes.begin(), sizes.end(), 0.0);
  statistics.tau = mean_trace / p;
  for (const double trace : traces) statistics.t.push_back((trace - mean_trace) / std::sqrt(p));
  Matrix square(count, count);
  host.product(statistics.means.view(), statistics.means.view(), {}, square.view());
  statistics.mean_separation = largest_eigenvalue(host, square);
  for (Index a = 0; a < count; ++a) {
    for (Index b = 0; b < count; ++b) {
      square(a, b) = statistics.t[a] * statistics.t[b] + 2 * statistics.s(a, b);
    }
  }
  statistics.covariance_separation = largest_eigenvalue(host, square);
}

ClassStatistics statistics_of(Job& job, ConstMatrixView rows, std::span<const Index> labels) {
  const auto members = members_of(labels, rows.rows);
  const Index count = std::ssize(members);
  const auto p = static_cast<double>(rows.cols);
  const bool by_columns = count * rows.cols < rows.rows;
  const Index largest = std::ssize(std::ranges::max(members, {}, &std::vector<Index>::size));
  job.budget.require(bytes_of(largest, rows.cols) +
                         (by_columns ? bytes_of((count + 1) * rows.cols + 2048, rows.cols)
                                     : bytes_of(rows.rows, rows.cols) + bytes_of(largest, largest)),
                     "estimating the class statistics");

  ClassStatistics statistics{Matrix(count, rows.cols), {}, Matrix(count, count)};
  std::vector<Scatter> scatters;
  std::vector<double> traces;
  std::vector<Index> sizes;
  // C is p times the scatter over the class's size.
  const auto size = [&](Index a) { return static_cast<double>(sizes[a]); };
  for (Index a = 0; a < count; ++a) {
    scatters.push_back(scatter_of(job, gather_rows(job.device(), rows, members[a]), by_columns));
    sizes.push_back(std::ssize(members[a]));
    traces.push_back(p * scatters[a].trace / size(a));
    for (Index j = 0; j < rows.cols; ++j)
      statistics.means(a, j) = std::sqrt(p) * scatters[a].mean[j];
    for (Index b = 0; b <= a; ++b) {
      statistics.s(a, b) = statistics.s(b, a) =
          p * trace_of_product(job.device(), scatters[a], scatters[b], by_columns) /
          (size(a) * size(b));
      job.stop.check();
    }
  }
  complete_statistics(job.host(), traces, sizes, statistics);
  return statistics;
}

}  // namespace detail

using namespace detail;

ClassStatistics estimate_statistics(Context& context, ConstMatrixView data,
                                    std::span<const Index> labels) {
  Job job(context);
  return statistics_of(job, load_rows(job, *panels_of(job.backends, data), ElementType::float32),
                       labels);
}

Matrix asymptotic_kernel(Context& context, const Matrix& data, std::span<const Index> labels,
                         const ClassStatistics& statistics, const Coefficients& coefficients) {
  const Index n = data.rows();
  const Index classes = std::ssize(members_of(labels, n));
  if (classes > std::min({statistics.means.rows(), statistics.s.rows(), statistics.s.cols(),
                          std::ssize(statistics.t)}) ||
      statistics.means.cols() != data.cols() || n == 0) {
    reject("the statistics are not those of {} in {}", counted(classes, "label"),
           counted(data.cols(), "dimension"));
  }
  Job job(context);
  job.budget.require(2 * bytes_of(n, n) + bytes_of(n, data.cols()), "the asymptotic kernel");
  const Array rows = upload(job.device(), data.view());
  const Array gram(job.device(), n, n);
  job.device().product(rows, rows, {.lower = true}, gram);
  Matrix kernel = download(job.device(), gram);

  // U B Uᵀ is u uᵀ + 2S/p, where uᵢ = tₐ/√p + φᵢ comes to ‖ωᵢ‖² − τ.
  const auto p = static_cast<double>(data.cols());
  std::vector<double> u(n, -statistics.tau);
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < data.cols(); ++j) {
      u[i] += std::pow(data(i, j) - statistics.means(labels[i], j) / std::sqrt(p), 2);
    }
    for (Index j = 0; j <= i; ++j) {
      const double spread = u[i] * u[j] + 2 * statistics.s(labels[i], labels[j]) / p;
      kernel(j, i) = kernel(i, j) = coefficients.d1 * kernel(i, j) + coefficients.d2 * spread +
                                    (i == j ? coefficients.d0 : 0);
    }
  }
  return kernel;
}

}  // namespace gramscope
