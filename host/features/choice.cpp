// The linear kernel sees only differences of means, and the abs kernel only those of covariances.
// Leaky-ReLU's kernel is exactly a weighted sum of the two. So look at the leading eigenvectors of
// each, and ask whether their entries fall into groups more clearly than normal noise would.
//
// That test alone misleads on real data. Its abs eigenvectors are skewed or flat, so they beat
// normal noise without holding any group, and they only repeat what the means say. Weight given to
// them displaces eigenvectors that do carry classes. So covariances count only where they fall into
// groups with a gap between, or where the means show nothing.
#include "features/choice.hpp"

#include <cmath>
#include <random>

#include "core/text.hpp"
#include "features/isolated.hpp"
#include "features/spectrum.hpp"
#include "math/activation_value.hpp"

namespace gramscope::detail {
namespace {

using Kind = Activation::Kind;

/// The share of the variance of normal noise that the best split in two explains.
constexpr double kNoiseSplit = 2 / kPi;
/// Its standard deviation for n values, times √n.
constexpr double kNoiseSplitSpread = 0.34;
constexpr double kSignificant = 3;
/// The share for values that are spread evenly, without any gap.
constexpr double kEvenSplit = 0.75;

/// The share of a column's variance that its best split explains. A few outliers are no group.
double split_share(const Matrix& vectors, Index col) {
  const Index n = vectors.rows();
  std::vector<double> values(n);
  for (Index row = 0; row < n; ++row) values[row] = vectors(row, col);
  std::ranges::sort(values);
  const Index smallest = std::max<Index>(1, n / 20);
  double below = 0;
  double best = 0;
  for (Index count = 1; count <= n - smallest; ++count) {
    below += values[count - 1];
    // The column has mean 0 and length 1.
    const double share =
        below * below * static_cast<double>(n) / static_cast<double>(count * (n - count));
    if (count >= smallest) best = std::max(best, share);
  }
  return best;
}

struct Evidence {
  double split = 0;         ///< Of the leading eigenvector that splits best.
  double significance = 0;  ///< Of that, in standard deviations above noise.
  double eigenvalue = 0;    ///< Its eigenvalue.
  Index isolated = 0;
  double weakest = 0;  ///< The last isolated eigenvalue.
};

Evidence evidence_from(Job& job, const UnitRows& rows, Kind kind, const SpectrumPlan& plan,
                       Index count) {
  Driver driver = Driver::alone(job);
  const KernelSpectrum spectrum = kernel_spectrum(job, driver, rows, {kind}, {}, plan);
  Evidence evidence{.isolated = count_isolated(spectrum.values, count, rows.data.rows)};
  for (Index k = 0; k < std::max<Index>(evidence.isolated, 1); ++k) {
    const double split =
        spectrum.values[k] > 1e-9 * rows.mean_square ? split_share(spectrum.vectors, k) : 0;
    if (split > evidence.split) {
      evidence.split = split;
      evidence.eigenvalue = spectrum.values[k];
    }
  }
  evidence.weakest = spectrum.values[std::max<Index>(evidence.isolated, 1) - 1];
  evidence.significance = (evidence.split - kNoiseSplit) / kNoiseSplitSpread *
                          std::sqrt(static_cast<double>(rows.data.rows));
  return evidence;
}

std::vector<Index> sample_of(Index rows, std::uint64_t seed) {
  std::vector<Index> sample;
  std::mt19937_64 random(seed);
  for (Index row = 0; row < rows; ++row) {
    const auto place = static_cast<Index>(random() % static_cast<std::uint64_t>(rows - row));
    if (place < kLargestChoiceSample - std::ssize(sample)) sample.push_back(row);
  }
  return sample;
}

/// p |t| + q t, weighted so that the covariances' eigenvalue joins those of the means without
/// displacing any.
Activation balanced(const Evidence& means, const Evidence& covariances) {
  const double ratio = std::sqrt(means.weakest / covariances.eigenvalue);
  return {Kind::leaky_relu, {1, std::round(100 * (ratio - 1) / (ratio + 1)) / 100 + 0.0}};
}

}  // namespace

Choice choose_activation(Job& job, ConstMatrixView rows, Index clusters, std::uint64_t seed) {
  Hardware hardware = job.hardware();
  MemoryBudget& budget = hardware.budget;
  const std::vector<Index> sample = sample_of(rows.rows, seed);
  budget.reserve(bytes_of(std::ssize(sample), rows.cols), "choosing the activation");
  const Array sampled = gather_rows(job.device(), rows, sample);
  const UnitRows units(job.device(), budget, sampled, ElementType::float32);
  const Index count = std::clamp<Index>(clusters - 1, 1, sampled.rows - 1);
  const SpectrumPlan plan = plan_spectrum(hardware, sampled.rows, sampled.cols, {}, count);
  const Evidence means = evidence_from(job, units, Kind::linear, plan, count);
  // In theory the covariances make one spike, along the norms of the rows.
  const Evidence covariances = evidence_from(job, units, Kind::abs, plan, 1);

  // The spread of the norms always gives abs one isolated eigenvalue, so there only a split counts.
  const bool by_means =
      means.eigenvalue > 0 && (means.isolated > 0 || means.significance > kSignificant);
  const bool credible = covariances.split > kEvenSplit || !by_means;
  const bool by_covariances = credible && covariances.significance > kSignificant;
  const std::string figures = fmt::format(
      " (a split in two explains {:.0f}% of the linear kernel's best eigenvector, {:.0f}% of the "
      "abs kernel's first, and {:.0f}% of noise)",
      100 * means.split, 100 * covariances.split, 100 * kNoiseSplit);
  if (clusters > 2 && by_means) {
    if (by_covariances && means.isolated < count) {
      return {balanced(means, covariances),
              "covariances separate groups that means do not, so leaky-relu is tuned to weigh "
              "them alike" +
                  figures};
    }
    // A kernel that is odd cannot tell the middle of the data from its ends. The bounded one has a
    // length scale, which suits only data of about unit norm.
    if (units.mean_square < 0.5 || units.mean_square > 2)
      return {{Kind::relu}, "means separate the data, and relu takes it at any scale" + figures};
    return {{Kind::rbf},
            "means separate the data, and rbf also finds groups that lie between others" + figures};
  }
  // Two clusters take one direction, so the clearer one wins.
  if ((credible && covariances.significance > std::max(means.significance + 1, kSignificant / 2)) ||
      (by_covariances && !by_means)) {
    return {{Kind::abs}, "covariances separate the data more clearly than means" + figures};
  }
  if (by_means)
    return {{Kind::erf}, "means separate the data more clearly than covariances" + figures};
  return {{Kind::relu},
          "neither means nor covariances separate the data clearly, so relu weighs both" + figures};
}

}  // namespace gramscope::detail
