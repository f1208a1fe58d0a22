// What theory expects of a walk.
#include "walk/theory.hpp"

#include <omp.h>

#include <cmath>
#include <numbers>

#include "core/eigenpairs.hpp"
#include "core/finite_spectrum.hpp"
#include "core/text.hpp"
#include "cpu/backend.hpp"
#include "pca/components.hpp"
#include "walk/motion.hpp"
#include "walk/spread.hpp"

namespace gramscope {
namespace detail {

IdealMode::IdealMode(const Walk& walk, const Modes& modes, const Mode& mode)
    : recurrence(mode.recurrence), variances(step_variances(walk)), path(walk.steps) {
  for (double& variance : variances) variance *= mode.noise_share;
  const double push =
      std::sqrt(mode.dims_share) * (walk.drift - recurrence.alpha * modes.start(recurrence));
  WalkState state;
  for (double& position : path) position = (state = recurrence.step(state, push)).position;
  remove_mean(path);
}

namespace {

/// Each step's noise adds its variance times the centred squared length of the impulse response.
double total_variance(const IdealMode& model) {
  const Index n = std::ssize(model.path);
  double total = dot(model.path, model.path);
  double mean = 0;
  double spread = 0;
  WalkState response;
  for (Index length = 1; length <= n; ++length) {
    response = model.recurrence.step(response, length == 1 ? 1 : 0);
    const double deviation = response.position - mean;
    mean += deviation / static_cast<double>(length);
    spread += deviation * (response.position - mean);
    const double zeros_before = static_cast<double>(n - length) / static_cast<double>(n);
    total += model.variances[n - length] *
             (spread + mean * mean * static_cast<double>(length) * zeros_before);
  }
  return total;
}

/// The modes' summed Gram matrix times a vector. Lᵀ is L run backwards in time.
Vector multiply(const std::vector<IdealMode>& models, Vector in) {
  remove_mean(in);
  Vector out(in.size()), pushes(in.size());
  for (const IdealMode& model : models) {
    WalkState state;
    for (std::size_t t = in.size(); t-- > 0;) {
      pushes[t] = model.variances[t] * (state = model.recurrence.step(state, in[t])).position;
    }
    state = {};
    const double along = dot(model.path, in);
    for (std::size_t t = 0; t < in.size(); ++t) {
      out[t] += (state = model.recurrence.step(state, pushes[t])).position + along * model.path[t];
    }
  }
  remove_mean(out);
  return out;
}

IdealEigenpairs eigenpairs_of_mixture(Backend& host, const MemoryBudget& budget,
                                      const std::vector<IdealMode>& models, Index count,
                                      double trace, const ProgressCallback& progress) {
  const Backends backends{host, host, omp_get_max_threads()};
  const Index n = std::ssize(models[0].path);
  const Operator apply = [&](ConstMatrixView in, MatrixView out) {
#pragma omp parallel for schedule(dynamic)
    for (Index row = 0; row < in.rows; ++row) {
      std::ranges::copy(multiply(models, {in.row<double>(row), in.row<double>(row) + n}),
                        out.row<double>(row));
    }
  };
  KrylovPlan plan = KrylovPlan::for_stored_matrix(n, count);
  plan.most_products =
      std::clamp<int>(static_cast<int>(std::min<Index>(n, 1 << 20) / plan.block), 20, 400);
  std::optional<Eigenpairs> pairs;
  if (plan.worthwhile()) pairs = krylov_eigenpairs(backends, apply, trace, plan, progress);
  if (!pairs) {
    const SolverPlan dense = plan_solver(host.traits(), n, count, true);
    budget.require(2 * bytes_of(n, n) + dense.bytes,
                   "the prediction for curvatures with so flat a spectrum");
    Matrix identity(n, n), gram(n, n);
    for (Index t = 0; t < n; ++t) identity(t, t) = 1;
    apply(identity.view(), gram.view());
    pairs = leading_eigenpairs(backends, gram.view(), dense, budget, progress);
  }
  pairs->values.resize(count);
  for (double& value : pairs->values) value = std::max(0.0, value);
  return {pairs->values, download(host, rows_of(pairs->vectors, 0, count))};
}

/// They assume that the process forgets its start, or at least its velocity.
Vector large_n_eigenvalues(const Walk& walk, const Modes& modes) {
  const bool forgets = std::abs(walk.momentum) < 1 || (walk.alpha == 0 && !has_curvatures(walk));
  if (walk.drift != 0 || walk.decay != 0 || walk.start != 0 || !forgets) return {};
  Vector values(walk.steps - 1);
  for (Index k = 1; k < walk.steps; ++k) {
    for (const Mode& mode : modes.all()) {
      values[k - 1] += mode.noise_share * filter_gain(mode.recurrence, k, walk.steps);
    }
  }
  std::ranges::sort(values, std::greater());
  return values;
}

/// ln P(a, a · ratio), the regularised lower gamma function, by its series.
double log_gamma_share(double a, double ratio) {
  const double x = a * ratio;
  if (x > a + 10 * std::sqrt(a) + 40) return 0;
  double sum = 1;
  for (double term = 1, next = a + 1; term > 1e-17 * sum; ++next) sum += term *= x / next;
  // With Stirling's series, the huge terms cancel on paper and not in rounding.
  const double stirling =
      a < 100 ? std::lgamma(a + 1) - a * std::log(a) + a
              : std::log(2 * std::numbers::pi * a) / 2 + (1 - 1 / (30 * a * a)) / (12 * a);
  return std::min(0.0, a * (std::log(ratio) + (1 - ratio)) - stirling + std::log(sum));
}

}  // namespace
}  // namespace detail

using namespace detail;

Prediction predict(const Walk& walk, Index components) {
  check_walk(walk);
  if (walk.steps < 2 || components < 1) reject("a prediction needs two steps and one component");
  CpuBackend host(omp_get_max_threads());
  const RuntimeGuard entered(host.runtime());
  return predict_on(host, walk, components, [](double) {});
}

Prediction detail::predict_on(Backend& host, const Walk& walk, Index components,
                              const ProgressCallback& progress) {
  MemoryBudget budget({host.name(), static_cast<double>(host.runtime().free_memory())});
  const Index count = std::min(components, walk.steps - 1);
  const Modes modes(walk);
  budget.reserve(bytes_of(2 * std::ssize(modes.all()) + 2 * count + 8, walk.steps) +
                     bisection_bytes(walk.steps, count),
                 "the prediction");

  Prediction prediction;
  std::vector<IdealMode> models;
  for (const Mode& mode : modes.all()) {
    prediction.total_variance += total_variance(models.emplace_back(walk, modes, mode));
  }
  const IdealEigenpairs pairs =
      models.size() == 1
          ? eigenpairs_by_bisection(models[0], count, prediction.total_variance)
          : eigenpairs_of_mixture(host, budget, models, count, prediction.total_variance, progress);
  prediction.eigenvalues = pairs.values;
  prediction.scores = scores_from(pairs.vectors, pairs.values);
  prediction.cosine_content = cosine_contents(prediction.scores);
  prediction.explained_variance_ratio = shares_of(pairs.values, count, prediction.total_variance);
  prediction.asymptotic_eigenvalues = large_n_eigenvalues(walk, modes);
  if (walk.decay == 0) prediction.critical_radius = modes.critical_radius();
  prediction.motion = predict_motion(walk, modes);
  return prediction;
}

std::vector<double> finite_eigenvalues(const SimulationResult& result) {
  const Walk& walk = result.walk;
  const double trace = result.prediction.total_variance;
  // So long a walk in fewer dimensions is simulated faster than this is found.
  const bool tall = walk.steps > std::max<Index>(walk.dims, 10'000);
  if (!is_isotropic(walk) || tall || !(trace > 0)) return {};
  const Modes modes(walk);
  const IdealMode model(walk, modes, modes.all()[0]);
  const Vector limit = interpolated_spectrum(walk.steps - 1, trace * 1e-18, trace * 1.01,
                                             [&](Index rank, double low, double high) {
                                               return eigenvalue_between(model, rank, low, high);
                                             });
  return finite_spectrum(limit, static_cast<double>(walk.dims), std::ssize(result.eigenvalues));
}

std::optional<double> log_return_probability(const Walk& walk, double radius) {
  check_walk(walk);
  if (!(radius > 0)) reject("the radius of return must be above 0, not {}", radius);
  const std::optional<double> settled = critical_radius(recurrence_of(walk));
  if (!settled || walk.decay != 0 || !is_isotropic(walk) || walk.noise.law != NoiseLaw::gaussian) {
    return std::nullopt;
  }
  return log_gamma_share(static_cast<double>(walk.dims) / 2, std::pow(radius / *settled, 2));
}

}  // namespace gramscope
