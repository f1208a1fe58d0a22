#include "walk/member_table.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "pca/components_plan.hpp"

namespace gramscope::detail {
namespace {

/// Linear between the order statistics, as NumPy's default is.
double quantile_of(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - std::floor(place));
}

void describe_spread(Ensemble& ensemble) {
  const Matrix& members = ensemble.eigenvalues;
  const auto count = static_cast<double>(members.rows());
  const Index cols = members.cols();
  ensemble.means = ensemble.deviations = std::vector<double>(cols);
  ensemble.band.low = ensemble.band.median = ensemble.band.high = ensemble.means;
  // On one core, sorting a thousand repeats takes longer than a GPU takes for their noise.
#pragma omp parallel for if (members.rows() * cols > 20'000)
  for (Index k = 0; k < cols; ++k) {
    std::vector<double> values(members.rows());
    for (Index row = 0; row < members.rows(); ++row) values[row] = members(row, k);
    std::ranges::sort(values);
    const double mean = std::reduce(values.begin(), values.end()) / count;
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    ensemble.means[k] = mean;
    ensemble.deviations[k] = std::sqrt(squares / std::max(count - 1, 1.0));
    ensemble.band.low[k] = quantile_of(values, 0.025);
    ensemble.band.median[k] = quantile_of(values, 0.5);
    ensemble.band.high[k] = quantile_of(values, 0.975);
  }
}

}  // namespace

MemberTable::MemberTable(std::span<const Walk> walks, Index repeats, const PcaOptions& options)
    : columns_(columns_of(walks, options)), repeats_(repeats), row_size_(columns_.back().end) {
  values.resize(repeats * row_size_);
}

Index MemberTable::row_size(std::span<const Walk> walks, const PcaOptions& options) {
  return columns_of(walks, options).back().end;
}

std::vector<MemberTable::Columns> MemberTable::columns_of(std::span<const Walk> walks,
                                                          const PcaOptions& options) {
  std::vector<Columns> all;
  for (const Walk& walk : walks) {
    const Index rank = rank_bound(walk.steps, walk.dims);
    const Index components = std::min(options.components, rank);
    const Index first = all.empty() ? 0 : all.back().end;
    const Index contents = first + (options.spectrum == Spectrum::full ? rank : components);
    const Index variance = contents + components;
    all.push_back({first, contents, variance, variance + 1, variance + 2});
  }
  return all;
}

void MemberTable::store(Index member, const Components& components) {
  const Columns& at = columns_[member % std::ssize(columns_)];
  double* row = &values[member / std::ssize(columns_) * row_size_];
  std::ranges::copy(components.eigenvalues, row + at.eigenvalues);
  std::ranges::copy(components.cosine_content, row + at.cosine_contents);
  row[at.total_variance] = components.total_variance;
  row[at.reliable_count] = static_cast<double>(components.reliable_eigenvalues);
}

Matrix MemberTable::block(Index first, Index end) const {
  Matrix part(repeats_, end - first);
  for (Index row = 0; row < repeats_; ++row)
    std::copy_n(&values[row * row_size_ + first], end - first, &part(row, 0));
  return part;
}

Ensemble MemberTable::ensemble_of(Index setting) const {
  const Columns& at = columns_[setting];
  Ensemble ensemble;
  ensemble.eigenvalues = block(at.eigenvalues, at.cosine_contents);
  ensemble.cosine_content = block(at.cosine_contents, at.total_variance);
  ensemble.reliable_eigenvalues = ensemble.eigenvalues.cols();
  for (Index repeat = 0; repeat < repeats_; ++repeat) {
    const double* row = &values[repeat * row_size_];
    ensemble.total_variances.push_back(row[at.total_variance]);
    ensemble.reliable_eigenvalues =
        std::min(ensemble.reliable_eigenvalues, static_cast<Index>(row[at.reliable_count]));
  }
  describe_spread(ensemble);
  return ensemble;
}

}  // namespace gramscope::detail
