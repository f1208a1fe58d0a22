#include "features/feature_count.hpp"

#include <cmath>

#include "core/finite_spectrum.hpp"
#include "features/spectrum.hpp"

namespace gramscope::detail {
namespace {

/// The largest relative error of a leading eigenvalue, as a root mean square. Beside its shift,
/// each is a mean of squares that are about normal, and so has a relative variance of 2/N.
double leading_error(const std::vector<double>& exact, double features) {
  constexpr Index kLeading = 10;
  const std::vector<double> expected =
      finite_spectrum(exact, features, std::min(kLeading, std::ssize(exact)));
  double shift = 0;
  for (std::size_t k = 0; k < expected.size() && exact[k] > 1e-6 * exact[0]; ++k)
    shift = std::max(shift, std::abs(expected[k] / exact[k] - 1));
  return std::sqrt(shift * shift + 2 / features);
}

/// Rounded up to two digits.
Index features_within(const std::vector<double>& exact, double error) {
  double few = 2 / (error * error);
  double enough = few;
  while (leading_error(exact, enough) > error && enough < 1e15)
    few = std::exchange(enough, 4 * enough);
  while (enough > 1.02 * few) {
    const double middle = std::sqrt(few * enough);
    (leading_error(exact, middle) > error ? few : enough) = middle;
  }
  const double unit = std::pow(10, std::floor(std::log10(enough)) - 1);
  return std::llround(std::ceil(enough / unit) * unit);
}

}  // namespace

std::vector<FiniteSpectrum> finite_spectra(Job& job, MemoryBudget budget, const UnitRows& rows,
                                           const std::vector<Activation>& activations,
                                           Index features) {
  Backend& device = job.device();
  const Index n = rows.data.rows;
  if (n < 2) return {};
  TilePlan tiles;
  try {
    const std::string what = "predicting the spectrum of these features";
    budget.reserve(bytes_of(n, n), what);
    budget.require(eigenpairs_bytes(device, n, 1, true), what);
    tiles = plan_tiles(device, budget, n, std::nullopt, rows.data.cols, {});
  } catch (const Error& error) {
    // The kernel itself is finished, and is worth more than this.
    if (error.kind() != ErrorKind::too_large) throw;
    job.log.warn(Topic::memory, error.what());
    return {};
  }
  job.progress.begin("finite spectrum");
  std::vector<FiniteSpectrum> spectra;
  for (const Activation& activation : activations) {
    const Array kernel =
        centred_kernel(job, rows, PreparedActivation(device, activation), {}, tiles);
    std::vector<double> exact =
        leading_eigenpairs(job.backends, kernel, 1, true, budget, job.progress.callback()).values;
    exact.resize(n - 1);
    for (double& value : exact) value = std::max(0.0, value);
    spectra.push_back({exact, finite_spectrum(exact, static_cast<double>(features), n - 1),
                       features_within(exact, 0.01), features_within(exact, 0.1)});
  }
  return spectra;
}

}  // namespace gramscope::detail
