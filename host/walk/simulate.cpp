#include <omp.h>

#include <future>

#include "pca/components.hpp"
#include "pca/covariance.hpp"
#include "pca/state_upgrade.hpp"
#include "walk/identity.hpp"
#include "walk/motion.hpp"
#include "walk/theory.hpp"
#include "walk/walk_gram.hpp"

namespace gramscope {
namespace {

using namespace detail;

WalkPlan choose_simulation_plan(Context& context, const Walk& walk, const PcaOptions& options) {
  check_walk(walk);
  // A start on a sphere that does not exist is refused before the work.
  static_cast<void>(Modes(walk));
  return choose_plan(context, {}, [&](const Hardware& hardware) {
    return make_simulation_plan(hardware, walk, options);
  });
}

void measure(Job& job, Driver& driver, const WalkPlan& plan, SimulationResult& result) {
  const Walk& walk = result.walk;
  const Precision precision = plan.components.precision();
  Components& components = result;
  if (plan.route == WalkPlan::Route::covariance) {
    WalkPanels panels(job, walk, ElementType::float64);
    components = tall_components(job, driver, panels, plan.components);
    result.motion = measure_motion(panels);
  } else {
    job.progress.begin("gram");
    const WalkGram gram = gram_of(job, driver, walk, plan, {}, driver.finished_stages() > 0);
    components = components_of(job, gram.centred, plan.components.solver, walk.dims, precision);
    job.progress.begin("motion");
    measure_motion(job.device(), gram, result);
  }
  warn_of_spectrum(job.log, components, precision, result.options);
}

/// The host is idle while a GPU works, so it then predicts meanwhile. Only the caller's thread may
/// report progress, and a future waits for its thread even after an error. So only a prediction
/// that takes well under a second starts early.
std::future<Prediction> start_prediction(Job& job, const Walk& walk, Index count) {
  const bool early =
      job.device().traits().asynchronous && !has_curvatures(walk) && count <= 200'000 / walk.steps;
  if (!early) {
    return std::async(std::launch::deferred, [&job, &walk, count] {
      return predict_on(job.host(), walk, count, job.progress.callback());
    });
  }
  return std::async(std::launch::async, [&job, &walk, count] {
    omp_set_num_threads(job.backends.threads);
    return predict_on(job.host(), walk, count, [](double) {});
  });
}

NullBand draw_band(Job& job, Driver& driver, const SolverPlan& solver,
                   const SimulationResult& result) {
  const Index draws = result.options.band_draws;
  const Index count = std::ssize(result.eigenvalues);
  Matrix table(count, draws);
  const auto solve_draw = [&](Index draw) {
    const WalkGram gram = filter_noise(
        job.device(), result.walk, draw_wishart(job.backends, result.walk, Purpose::band, draw));
    const std::vector<double> values = leading_eigenpairs(job.backends, gram.centred.matrix, solver,
                                                          job.budget, job.progress.callback())
                                           .values;
    for (Index k = 0; k < count; ++k) table(k, draw) = std::max(0.0, values[k]);
  };
  ItemWorker worker(solve_draw, {table.view()});
  driver.drive({{0, draws}}, worker);
  std::vector<std::vector<double>> samples(count);
  for (Index k = 0; k < count; ++k) samples[k].assign(&table(k, 0), &table(k, 0) + draws);
  return band_of(std::move(samples));
}

}  // namespace

bool wishart_applies(const Walk& walk) { return why_not_wishart(walk).empty(); }

Plan plan_simulate(Context& context, const Walk& walk, const PcaOptions& options) {
  return choose_simulation_plan(context, walk, options).summary;
}

SimulationResult simulate(Context& context, const Walk& walk, const PcaOptions& options) {
  const WalkPlan plan = choose_simulation_plan(context, walk, options);
  Job job(context, plan.summary);
  Driver driver =
      Driver::restartable(job, identity_of(walk, options, job.device().traits()), state_upgrade());
  SimulationResult result;
  result.walk = walk;
  result.options = options;
  std::future<Prediction> prediction = start_prediction(job, walk, plan.components.solver.vectors);
  measure(job, driver, plan, result);
  job.progress.begin("theory");
  result.prediction = prediction.get();
  if (options.band_draws > 0) {
    job.progress.begin("band");
    result.band = draw_band(job, driver, plan.band_solver, result);
  }
  result.run = job.finish();
  return result;
}

}  // namespace gramscope
