#include <omp.h>

#include <future>

#include "core/eigenpairs.hpp"
#include "core/products.hpp"
#include "core/symmetric.hpp"
#include "core/team.hpp"
#include "core/text.hpp"
#include "pca/components.hpp"
#include "walk/motion.hpp"
#include "walk/walk_gram.hpp"

namespace gramscope {
namespace {

using namespace detail;

constexpr Index kMostBandDraws = 10'000;

void measure(Job& job, SimulationResult& result) {
  const Walk& walk = result.walk;
  Components& components = result;
  SharedSum shared(job, identity_of(walk, result.options));
  if (walk.steps > walk.dims) {
    shared.note_unshared("a walk of more steps than dimensions");
    WalkPanels panels(job, walk, ElementType::float64);
    components = tall_components(job, panels, result.options);
    result.motion = measure_motion(panels);
    return;
  }
  check_walk_job(job, walk, result.options);
  const ElementType products = choose_walk_products(
      job, walk,
      plain_products(
          job, walk.method == Method::wishart ? Precision::float64 : result.options.precision));
  job.announce(plan_of_walk(job, walk, result.options, products));
  job.begin("gram");
  const WalkGram gram = gram_of(job, shared, walk, products);
  components = components_of(job, gram.centred, walk.dims, result.options);
  job.begin("motion");
  measure_motion(job, gram, result);
}

/// The host is idle while a GPU works, so it then predicts meanwhile. A future waits for its thread
/// even after an error, so only a prediction that takes well under a second starts early.
std::future<Prediction> start_prediction(Job& job, const Walk& walk, const PcaOptions& options) {
  const Index count = std::min({options.components, walk.steps - 1, walk.dims});
  const bool early =
      job.device().traits().asynchronous && !has_curvatures(walk) && count <= 200'000 / walk.steps;
  return std::async(early ? std::launch::async : std::launch::deferred, [&job, &walk, count] {
    omp_set_num_threads(job.threads());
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
    const Job::Part part(job, draw, draws);
    const WalkGram gram =
        filter_noise(job, result.walk, draw_wishart(job, result.walk, Purpose::band, draw));
    const std::vector<double> values =
        leading_eigenpairs(job, gram.centred.matrix, full ? 1 : std::ssize(samples), full).values;
    for (std::size_t k = 0; k < samples.size(); ++k) samples[k][draw] = std::max(0.0, values[k]);
  }
  for (std::vector<double>& values : samples) sum_over(job.team(), values);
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
  SimulationResult result;
  result.walk = walk;
  result.options = options;
  std::future<Prediction> prediction = start_prediction(job, walk, options);
  measure(job, result);
  job.begin("theory");
  result.prediction = prediction.get();
  if (options.band_draws > 0) {
    job.begin("band");
    result.band = draw_band(job, result);
  }
  result.run = job.finish();
  return result;
}

}  // namespace gramscope
