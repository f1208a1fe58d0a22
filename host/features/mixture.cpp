// Drawing Gaussian mixtures.
#include "gramscope/mixture.hpp"

#include <cmath>

#include "core/covariance_root.hpp"
#include "core/job.hpp"
#include "core/text.hpp"
#include "features/spike.hpp"
#include "features/statistics.hpp"

namespace gramscope {
namespace {

using namespace detail;

bool is_full(const MixtureClass& group) { return group.covariance.rows() > 0; }

double deviation(const MixtureClass& group, Index j) {
  return std::sqrt(group.scale * (group.variances.empty() ? 1 : group.variances[j]));
}

double covariance_entry(const MixtureClass& group, Index i, Index j) {
  if (is_full(group)) return group.scale * group.covariance(i, j);
  return deviation(group, i) * deviation(group, j) * std::pow(group.toeplitz, std::abs(i - j));
}

/// How far from the diagonal entries matter.
Index reach(const MixtureClass& group, Index dims) {
  if (is_full(group) || std::abs(group.toeplitz) == 1) return dims;
  return static_cast<Index>(std::log(1e-17) / std::log(std::abs(group.toeplitz)));
}

void check_class(const MixtureClass& group, Index dims, Index number) {
  const auto refuse = [&](const std::string& reason) { reject("class {}: {}", number, reason); };
  const auto usable = [](double value) { return value >= 0 && value < 1e50; };
  if (group.rows < 1) refuse("it needs at least one row");
  if (std::ssize(group.mean) > dims)
    refuse(fmt::format("its mean reaches beyond {}", counted(dims, "dimension")));
  if (!std::ranges::all_of(group.mean, [&](double value) { return usable(std::abs(value)); })) {
    refuse("its mean must be finite");
  }
  if (!usable(group.scale) || !std::ranges::all_of(group.variances, usable)) {
    refuse("its scale and variances must be finite and not negative");
  }
  if (!group.variances.empty() && std::ssize(group.variances) != dims) {
    refuse(fmt::format("it has {} for {}", counted(std::ssize(group.variances), "variance"),
                       counted(dims, "dimension")));
  }
  if (!(std::abs(group.toeplitz) <= 1)) refuse("toeplitz must be between -1 and 1");
  if (!is_full(group)) return;
  if (group.covariance.rows() != dims || group.covariance.cols() != dims) {
    refuse(fmt::format("its covariance must be {0} × {0}", dims));
  }
  if (!group.variances.empty() || group.toeplitz != 0) {
    refuse("a full covariance excludes variances and toeplitz");
  }
}

/// Each class has its own range of the noise's columns, so that no class depends on another's size.
void draw_class(Job& job, const Mixture& mixture, Index number, MatrixView out) {
  Backend& device = job.device();
  const MixtureClass& group = mixture.classes[number];
  const Array noise(device, out.rows, out.cols);
  device.noise({mixture.seed, Purpose::mixture, 0, number * out.cols}, noise);
  if (is_full(group)) {
    const Array root =
        covariance_root(device, group.covariance, fmt::format("the covariance of class {}", number),
                        job.budget, job.stop);
    const Array shaped(device, out.rows, out.cols);
    device.gemm(1, noise, Transpose::no, root, Transpose::no, 0, shaped);
    device.copy(shaped, out);
  } else {
    device.copy(noise, out);
  }
  const double fresh = std::sqrt(1 - group.toeplitz * group.toeplitz);
  const double unit = 1 / std::sqrt(static_cast<double>(out.cols));
  for (Index i = 0; i < out.rows; ++i) {
    double* row = out.row<double>(i);
    double correlated = row[0];
    for (Index j = 0; j < out.cols; ++j) {
      if (j > 0) correlated = group.toeplitz * correlated + fresh * row[j];
      row[j] = unit * (deviation(group, j) * correlated +
                       (j < std::ssize(group.mean) ? group.mean[j] : 0));
    }
  }
}

ClassStatistics model_statistics(Backend& host, const Mixture& mixture) {
  const Index count = std::ssize(mixture.classes);
  const Index p = mixture.dims;
  ClassStatistics statistics{Matrix(count, p), {}, Matrix(count, count)};
  std::vector<double> traces(count);
  std::vector<Index> sizes;
  for (Index a = 0; a < count; ++a) {
    const MixtureClass& one = mixture.classes[a];
    sizes.push_back(one.rows);
    std::ranges::copy(one.mean, &statistics.means(a, 0));
    for (Index i = 0; i < p; ++i) traces[a] += covariance_entry(one, i, i);
    for (Index b = 0; b <= a; ++b) {
      const MixtureClass& other = mixture.classes[b];
      const Index band = std::min(reach(one, p), reach(other, p));
      double sum = 0;
      for (Index i = 0; i < p; ++i) {
        for (Index j = std::max<Index>(0, i - band); j <= i; ++j) {
          sum += (i == j ? 1 : 2) * covariance_entry(one, i, j) * covariance_entry(other, i, j);
        }
      }
      statistics.s(a, b) = statistics.s(b, a) = sum / static_cast<double>(p);
    }
  }
  complete_statistics(host, traces, sizes, statistics);
  return statistics;
}

}  // namespace

MixtureSample draw_mixture(Context& context, const Mixture& mixture) {
  if (mixture.dims < 1 || mixture.classes.empty())
    reject("a mixture needs a dimension and a class");
  Job job(context);
  double rows = 0;
  for (Index number = 0; number < std::ssize(mixture.classes); ++number) {
    const MixtureClass& group = mixture.classes[number];
    check_class(group, mixture.dims, number);
    job.budget.require(2 * bytes_of(group.rows, mixture.dims), "drawing a class");
    rows += static_cast<double>(group.rows);
  }
  job.budget.reserve_on_host(rows * bytes_of(1, mixture.dims + 1), "the mixture");
  job.log.runs_in({Precision::float64, ElementType::float64});
  job.progress.begin("draw");
  MixtureSample sample;
  sample.data = Matrix(static_cast<Index>(rows), mixture.dims);
  for (Index number = 0; number < std::ssize(mixture.classes); ++number) {
    const Index count = mixture.classes[number].rows;
    draw_class(job, mixture, number, rows_of(sample.data.view(), std::ssize(sample.labels), count));
    sample.labels.insert(sample.labels.end(), count, number);
    job.progress.report(static_cast<double>(sample.labels.size()) / rows);
  }
  sample.statistics = model_statistics(job.host(), mixture);
  sample.spike = predict_spike(mixture);
  sample.seed = mixture.seed;
  sample.run = job.finish();
  return sample;
}

}  // namespace gramscope
