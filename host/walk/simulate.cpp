#include "core/eigenpairs.hpp"
#include "core/symmetric.hpp"
#include "core/text.hpp"
#include "pca/components.hpp"
#include "walk/motion.hpp"

namespace gramscope {
namespace {

using namespace detail;

constexpr Index kMostBandDraws = 10'000;

/// Dimensions that differ share no filter, so their trajectory is formed and taken as data.
WalkGram sum_trajectory(Job& job, const Walk& walk, ElementType products) {
  Backend& device = job.device();
  const Job::Scope scope(job);
  WalkPanels panels(job, walk, ElementType::float64);
  const Index width = job.panel_size(walk.dims,
                                     WhitenedSum::column_bytes(walk.steps, products) +
                                         static_cast<double>(walk.steps * panels.bytes_per_entry()),
                                     WhitenedSum::fixed_bytes(walk.steps));
  WhitenedSum sum(device, walk.steps, width, products);
  const Array moments = Array::zeros(device, 2, walk.steps);
  for_each_finite(job, panels, Tiling::by_columns(panels.whole(), width),
                  [&](Region, ConstMatrixView panel) {
                    device.add_row_moments(panel, moments);
                    return sum.add(panel);
                  });
  return {sum.finish(), download_values(device, rows_of(moments, 1, 1))};
}

WalkGram gram_of(Job& job, const Walk& walk, Precision precision) {
  if (walk.method == Method::wishart) {
    job.choose_products(Precision::float64);
    return filter_noise(job, walk, draw_wishart(job, walk, Purpose::wishart, walk.repeat));
  }
  const ElementType products = job.choose_products(precision);
  if (!is_isotropic(walk)) return sum_trajectory(job, walk, products);
  return filter_noise(job, walk, sum_noise(job, walk, products));
}

void measure(Job& job, SimulationResult& result) {
  const Walk& walk = result.walk;
  Components& components = result;
  if (walk.steps > walk.dims) {
    WalkPanels panels(job, walk, ElementType::float64);
    components = tall_components(job, panels, result.options);
    result.motion = measure_motion(panels);
    return;
  }
  check_pca_job(job, walk.steps, walk.dims, result.options,
                is_isotropic(walk) ? 2 * bytes_of(walk.steps, walk.steps)
                                   : WhitenedSum::fixed_bytes(walk.steps));
  job.begin("gram");
  const WalkGram gram = gram_of(job, walk, result.options.precision);
  components = components_of(job, gram.centred, walk.dims, result.options);
  job.begin("motion");
  measure_motion(job, gram, result);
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
  std::vector<std::vector<double>> samples(result.eigenvalues.size());
  for (Index draw = 0; draw < draws; ++draw) {
    const Job::Part part(job, draw, draws);
    const WalkGram gram =
        filter_noise(job, result.walk, draw_wishart(job, result.walk, Purpose::band, draw));
    const std::vector<double> values =
        leading_eigenpairs(job, gram.centred.matrix, full ? 1 : std::ssize(samples), full).values;
    for (std::size_t k = 0; k < samples.size(); ++k) samples[k].push_back(std::max(0.0, values[k]));
  }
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
  measure(job, result);
  job.begin("theory");
  result.prediction = predict(walk, result.scores.cols());
  if (options.band_draws > 0) {
    job.begin("band");
    result.band = draw_band(job, result);
  }
  result.run = job.finish();
  return result;
}

}  // namespace gramscope
