#include "walk/independent_steps.hpp"

#include <algorithm>
#include <cmath>

#include "core/finite_spectrum.hpp"
#include "cpu/lapack.hpp"
#include "gramscope/walk.hpp"
#include "math/recurrence.hpp"

namespace gramscope {
namespace detail {

std::vector<double> walk_spectrum(Index rows, double factor) {
  std::vector<double> values(rows - 1);
  for (Index k = 1; k < rows; ++k) values[k - 1] = factor * filter_gain({}, k, rows);
  return values;
}

// Its Gram matrix is the inverse of a path's Laplacian with weights 1 / length², whose eigenvalues
// are those of a positive tridiagonal matrix over the steps.
std::vector<double> walk_spectrum(const std::vector<double>& step_lengths) {
  const double longest = step_lengths.empty() ? 0 : std::ranges::max(step_lengths);
  if (longest == 0) return {};
  const auto inverse = [&](std::size_t at) {
    return 1 / std::max(step_lengths[at] / longest, 1e-6);
  };
  std::vector<double> values, beside, work(4 * step_lengths.size());
  for (std::size_t at = 0; at < step_lengths.size(); ++at) {
    values.push_back(2 * inverse(at) * inverse(at));
    beside.push_back(at + 1 < step_lengths.size() ? -inverse(at) * inverse(at + 1) : 0);
  }
  int info = 0;
  LAPACK_dpteqr("N", LapackSize(std::ssize(values)), values.data(), beside.data(), work.data(),
                LapackSize(1), work.data(), &info);
  check_lapack("dpteqr", info);
  std::ranges::reverse(values);
  for (double& value : values) value = longest * longest / value;
  return values;
}

Matrix walk_scores_like(const Components& result, const std::vector<double>& step_lengths,
                        const std::vector<double>& spectrum) {
  Matrix scores(result.rows, std::min<Index>({result.scores.cols(), std::ssize(spectrum), 5}));
  for (Index k = 0; k < scores.cols(); ++k) {
    // The Laplacian's eigenvalue equation gives each entry from those before.
    double value = 1, sum = 0, squares = 0, overlap = 0;
    for (Index t = 0; t < result.rows; ++t) {
      if (t > 0) value -= step_lengths[t - 1] * step_lengths[t - 1] / spectrum[k] * sum;
      sum += scores(t, k) = value;
      squares += value * value;
      overlap += value * result.scores(t, k);
    }
    const double amplitude = std::copysign(std::sqrt(result.eigenvalues[k] / squares), overlap);
    for (Index t = 0; t < result.rows; ++t)
      scores(t, k) = std::isfinite(squares) ? scores(t, k) * amplitude : 0;
  }
  return scores;
}

}  // namespace detail

std::vector<double> independent_eigenvalues(const std::vector<double>& step_lengths) {
  return detail::walk_spectrum(step_lengths);
}

std::vector<double> finite_eigenvalues(const PcaResult& result) {
  if (!result.verdict.fit || result.step_lengths.empty()) return {};
  return detail::finite_spectrum(detail::walk_spectrum(result.step_lengths),
                                 std::max(1.0, result.verdict.fit->effective_dims),
                                 std::ssize(result.eigenvalues));
}

}  // namespace gramscope
