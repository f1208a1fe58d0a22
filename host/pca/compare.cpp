// Everything here is read off the joint Gram matrix, since any row is a combination of the rows.
#include "gramscope/compare.hpp"

#include <cmath>
#include <numbers>

#include "core/text.hpp"
#include "pca/analysis.hpp"
#include "pca/stacked_runs.hpp"

namespace gramscope {
namespace {

using namespace detail;

/// A weighted sum of rows.
using Combination = std::vector<std::pair<Index, double>>;

Combination difference_of(Combination to, const Combination& from) {
  for (const auto& [row, weight] : from) to.emplace_back(row, -weight);
  return to;
}

double inner(const Matrix& gram, const Combination& one, const Combination& other) {
  double sum = 0;
  for (const auto& [i, left] : one) {
    for (const auto& [j, right] : other) sum += left * right * gram(i, j);
  }
  return sum;
}

double cosine_of(const Matrix& gram, const Combination& one, const Combination& other) {
  const double lengths = std::sqrt(inner(gram, one, one)) * std::sqrt(inner(gram, other, other));
  return lengths > 0 ? std::clamp(inner(gram, one, other) / lengths, -1.0, 1.0) : 0;
}

/// One run among the joint rows.
struct Path {
  const Matrix& gram;
  const PcaResult& result;
  Index first;

  Index rows() const { return result.rows; }
  Index step_of(Index row) const { return result.steps.empty() ? row : result.steps[row]; }
  Combination between(Index from, Index to) const { return {{first + to, 1}, {first + from, -1}}; }

  /// The share of the step to `row` that lies between two training steps.
  double share_within(Index row, Index begin, Index end) const {
    const Index overlap = std::min(end, step_of(row)) - std::max(begin, step_of(row - 1));
    return static_cast<double>(std::max<Index>(overlap, 0)) /
           static_cast<double>(step_of(row) - step_of(row - 1));
  }

  Combination at(Index step) const {
    Index row = 1;
    while (step_of(row) < step) ++row;
    const double share = share_within(row, step_of(0), step);
    return {{first + row - 1, 1 - share}, {first + row, share}};
  }

  /// The squared distance that independent steps of these lengths would cover.
  double diffusion(Index begin, Index end) const {
    double sum = 0;
    for (Index row = 1; row < rows(); ++row)
      sum += std::pow(share_within(row, begin, end), 2) *
             inner(gram, between(row - 1, row), between(row - 1, row));
    return sum;
  }

  /// Cosines between steps scatter around their mean at each lag with a variance of one over this.
  double effective_dims() const {
    constexpr Index kMostLags = 50;
    double squares = 0, degrees = 0;
    for (Index lag = 1; lag < std::min(rows() - 2, kMostLags); ++lag) {
      double sum = 0;
      for (Index row = 1 + lag; row < rows(); ++row) {
        const double cosine =
            cosine_of(gram, between(row - 1, row), between(row - lag - 1, row - lag));
        sum += cosine;
        squares += cosine * cosine;
      }
      squares -= sum * sum / static_cast<double>(rows() - 1 - lag);
      degrees += static_cast<double>(rows() - 2 - lag);
    }
    const auto dims = static_cast<double>(result.dims);
    return squares > 0 ? std::clamp(degrees / squares, 1.0, dims) : dims;
  }

  Index components() const { return std::min(result.scores.cols(), result.reliable_eigenvalues); }
  Combination component(Index k) const {
    Combination weights;
    for (Index row = 0; row < rows(); ++row)
      weights.emplace_back(first + row, result.scores(row, k) / result.eigenvalues[k]);
    return weights;
  }

  /// The scores of the joint rows from `begin` on.
  Matrix scores_of(Index begin) const {
    Matrix scores(gram.rows() - begin, result.scores.cols());
    Combination mean;
    for (Index row = 0; row < rows(); ++row)
      mean.emplace_back(first + row, 1 / static_cast<double>(rows()));
    for (Index k = 0; k < components(); ++k) {
      const Combination direction = component(k);
      const double centre = inner(gram, mean, direction);
      for (Index row = 0; row < scores.rows(); ++row)
        scores(row, k) = inner(gram, {{begin + row, 1}}, direction) - centre;
    }
    return scores;
  }
};

double degrees_of(double cosine) {
  return std::acos(std::clamp(cosine, 0.0, 1.0)) * 180 / std::numbers::pi;
}

std::vector<double> principal_angles(Backend& host, const Path& one, const Path& other) {
  const Index count = std::min<Index>({one.components(), other.components(), 3});
  if (count == 0) return {};
  Matrix overlaps(count, count), squares(count, count), vector(1, count);
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j < count; ++j)
      overlaps(i, j) = inner(one.gram, one.component(i), other.component(j));
  }
  host.product(overlaps.view(), overlaps.view(), {}, squares.view());
  std::vector<double> angles = host.eigh(squares.view(), vector.view(), [](double) {});
  for (double& angle : angles) angle = degrees_of(std::sqrt(std::max(angle, 0.0)));
  return angles;
}

void compare_pair(Backend& host, const Path& one, const Path& other, RunPair& pair) {
  const Matrix& gram = one.gram;
  const Index begin = std::max(one.step_of(0), other.step_of(0));
  const Index end = std::min(one.step_of(one.rows() - 1), other.step_of(other.rows() - 1));
  const auto squared_distance = [&](Index step) {
    const Combination gap = difference_of(one.at(step), other.at(step));
    return std::max(0.0, inner(gram, gap, gap));
  };
  for (Index row = 0; row < one.rows(); ++row) {
    const Index step = one.step_of(row);
    if (step < begin || step > end) continue;
    pair.steps.push_back(step);
    pair.distances.push_back(std::sqrt(squared_distance(step)));
    pair.independent_distances.push_back(std::sqrt(
        squared_distance(begin) + one.diffusion(begin, step) + other.diffusion(begin, step)));
    pair.cosines.push_back(step == begin
                               ? 0
                               : cosine_of(gram, difference_of(one.at(step), one.at(begin)),
                                           difference_of(other.at(step), other.at(begin))));
  }
  pair.cosine = cosine_of(gram, one.between(0, one.rows() - 1), other.between(0, other.rows() - 1));
  pair.angles = principal_angles(host, one, other);
  // Independent directions have cosines of variance 1 / d, and k × k of those a norm of about 2√(k
  // / d).
  const double deviation = 1 / std::sqrt(std::sqrt(one.effective_dims() * other.effective_dims()));
  pair.independent_cosine = std::min(1.0, 1.96 * deviation);
  pair.independent_angle =
      degrees_of(2 * std::sqrt(static_cast<double>(pair.angles.size())) * deviation);
}

void require_weights(std::span<const Source* const> runs) {
  for (const Source* run : runs) {
    if (run != nullptr && !run->squared_norms().empty())
      reject(
          "{} is a recording, whose rows are displacements from its own start; compare checkpoints",
          run->name());
  }
}

}  // namespace

Comparison compare(Context& context, std::span<const Source* const> runs,
                   const PcaOptions& options) {
  if (runs.size() < 2) reject("a comparison needs at least two runs, not {}", runs.size());
  require_weights(runs);
  const StackedRuns stacked(runs, false);
  for (const Source* run : runs) {
    if (run->rows() < 2)
      reject("each run needs at least two rows, but {} has {}", run->name(), run->rows());
  }
  Job job(context);
  Analysed analysed =
      analyse_runs(job, stacked, *panels_of(job.backends, stacked, job.log), runs, options);
  job.progress.begin("comparison");
  Comparison result{std::move(analysed.joint), options, {}, std::move(analysed.runs)};
  std::vector<Path> paths;
  paths.reserve(result.runs.size());
  for (Index first = 0; const PcaResult& run : result.runs)
    paths.push_back({analysed.gram, run, std::exchange(first, first + run.rows)});
  for (Index first = 0; first < std::ssize(paths); ++first) {
    for (Index second = first + 1; second < std::ssize(paths); ++second) {
      job.stop.check();
      compare_pair(job.host(), paths[first], paths[second],
                   result.pairs.emplace_back(RunPair{first, second}));
    }
  }
  result.scores_in_first = paths[0].scores_of(0);
  if (options.keep_gram) result.gram = std::move(analysed.gram);
  result.run = job.finish();
  return result;
}

Matrix transform(Context& context, const Source& run, const PcaResult& result,
                 std::span<const Source* const> others) {
  if (run.rows() != result.rows || run.cols() != result.dims)
    reject("the result is not that of {}", run.name());
  if (result.options.project != 0)
    reject("a projection has no exact components to place checkpoints along");
  if (others.empty()) return {0, result.scores.cols()};
  std::vector<const Source*> runs{&run};
  runs.insert(runs.end(), others.begin(), others.end());
  require_weights(runs);
  const StackedRuns stacked(runs, true);
  Job job(context);
  const PcaOptions options{.components = 1,
                           .spectrum = Spectrum::top,
                           .precision = Precision::float64,
                           .verdict = false};
  const Analysed analysed =
      analyse_runs(job, stacked, *panels_of(job.backends, stacked, job.log), runs, options);
  return Path{analysed.gram, result, 0}.scores_of(run.rows());
}

}  // namespace gramscope
