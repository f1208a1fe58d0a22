#include <omp.h>

#include <future>

#include "core/eigenpairs.hpp"
#include "core/products.hpp"
#include "core/symmetric.hpp"
#include "core/text.hpp"
#include "distributed/collectives.hpp"
#include "pca/components.hpp"
#include "walk/identity.hpp"
#include "walk/motion.hpp"
#include "walk/walk_gram.hpp"

namespace gramscope {
namespace {

using namespace detail;

constexpr Index kMostBandDraws = 10'000;

void measure(Job& job, const WalkPlan& plan, SimulationResult& result) {
  const Walk& walk = result.walk;
  Components& components = result;
  PanelDriver driver(job, identity_of(walk, result.options));
  if (walk.steps > walk.dims) {
    driver.warn_not_split("a walk of more steps than dimensions");
    WalkPanels panels(job, walk, ElementType::float64);
    components = tall_components(job, panels, plan.panels, result.options);
    result.motion = measure_motion(panels);
    return;
  }
  job.progress.begin("gram");
  // A resumed run may be in its second pass.
  const WalkGram gram = gram_of(
      job, driver, walk,
      driver.finished() == 0 ? plan : plan_walk(job, walk, result.options, ElementType::float64));
  components = components_of(job, gram.centred, walk.dims, result.options);
  job.progress.begin("motion");
  measure_motion(job.device(), gram, result);
}

/// The host is idle while a GPU works, so it then predicts meanwhile. A future waits for its thread
/// even after an error, so only a prediction that takes well under a second starts early.
std::future<Prediction> start_prediction(const Backends& backends, const Walk& walk,
                                         const PcaOptions& options) {
  const Index count = std::min({options.components, walk.steps - 1, walk.dims});
  const bool early = backends.device.traits().asynchronous && !has_curvatures(walk) &&
                     count <= 200'000 / walk.steps;
  return std::async(early ? std::launch::async : std::launch::deferred, [&backends, &walk, count] {
    omp_set_num_threads(backends.threads);
    return predict(walk, count);
  });
}

void check_band(const Walk& walk, Index draws) {
  if (draws < 0 || draws > kMostBandDraws) {
    reject("a band takes 0 to {} draws, not {}", format_count(kMostBandDraws), draws);
  }
  if (const std::string reason = why_not_wishart(walk); draws > 0 && !reason.empty()) {
    reject("a band comes from Wishart draws, which do not apply, because {}", reason);
  }
}

NullBand draw_band(Job& job, const SimulationResult& result) {
  const Index draws = result.options.band_draws;
  const bool full = result.options.spectrum == Spectrum::full;
  std::vector<std::vector<double>> samples(result.eigenvalues.size(), std::vector<double>(draws));
  for (Index draw = job.team().rank; draw < draws; draw += job.team().size) {
    const ProgressMeter::Subrange subrange(job.progress, draw, 1, draws);
    const WalkGram gram = filter_noise(
        job.device(), result.walk, draw_wishart(job.backends, result.walk, Purpose::band, draw));
    const std::vector<double> values =
        leading_eigenpairs(job.backends, gram.centred.matrix, full ? 1 : std::ssize(samples), full,
                           job.budget, job.progress.callback())
            .values;
    for (std::size_t k = 0; k < samples.size(); ++k) samples[k][draw] = std::max(0.0, values[k]);
  }
  for (std::vector<double>& values : samples) allreduce_sum(job.team(), values);
  return band_of(std::move(samples));
}

}  // namespace

bool wishart_applies(const Walk& walk) { return why_not_wishart(walk).empty(); }

SimulationResult simulate(Context& context, const Walk& walk, const PcaOptions& options) {
  check_walk(walk);
  check_band(walk, options.band_draws);
  // A start on a sphere that does not exist is refused before the work.
  static_cast<void>(Modes(walk));
  Job job(context);
  const Precision precision = is_always_float64(walk) ? Precision::float64 : options.precision;
  const WalkPlan plan =
      plan_walk(job, walk, options, plain_products(job.device(), precision, job.log));
  job.stop_if_dry_run(plan.summary);

  SimulationResult result;
  result.walk = walk;
  result.options = options;
  std::future<Prediction> prediction = start_prediction(job.backends, walk, options);
  measure(job, plan, result);
  job.progress.begin("theory");
  result.prediction = prediction.get();
  if (options.band_draws > 0) {
    job.progress.begin("band");
    result.band = draw_band(job, result);
  }
  result.run = job.finish();
  return result;
}

}  // namespace gramscope
