#include "walk/walk_gram.hpp"

#include "core/products.hpp"
#include "pca/components.hpp"
#include "walk/trajectory.hpp"

namespace gramscope::detail {
namespace {

PanelPlan plan_walk_panels(Job& job, const Walk& walk, const PcaOptions& options,
                           ElementType products) {
  const Index n = walk.steps;
  if (n > walk.dims) {
    return plan_tall_pca(WalkPanels(job, walk, ElementType::float64), options, job.budget,
                         job.backends, job.log);
  }
  // Filtering the noise's sum takes a second matrix.
  const double fixed = is_isotropic(walk) ? 2 * bytes_of(n, n) : GramReducer::fixed_bytes(n);
  check_pca_size(job.device(), job.budget, n, walk.dims, options, fixed);
  if (walk.method == Method::wishart) return {{0, 0, n, n + 1}, Cut::columns, n + 1, fixed};
  if (!is_isotropic(walk)) {
    return plan_panels(WalkPanels(job, walk, ElementType::float64),
                       GramReducer(job.device(), n, products).cost(), job.budget, job.backends);
  }
  PanelPlan plan = plan_panels(EmptyPanels(n, walk.dims),
                               NoiseReducer(job.backends, walk, products, products).cost(),
                               job.budget, job.backends);
  plan.bytes = std::max(plan.bytes, fixed);
  return plan;
}

}  // namespace

WalkPlan plan_walk(Job& job, const Walk& walk, const PcaOptions& options, ElementType plain) {
  if (is_always_float64(walk)) plain = ElementType::float64;
  // Without exact steps, nothing would show what bfloat16 does to one loud entry.
  const ElementType wide = is_wide(plain) ? plain : ElementType::float32;
  const ElementType products =
      job.log.multiplies_in(is_isotropic(walk) ? noise_products(job.device(), walk, plain)
                                               : data_products(job.device(), wide));
  const PanelPlan panels = plan_walk_panels(job, walk, options, products);
  const bool drawn = walk.method == Method::wishart;
  Plan summary = describe_pca(job.device(), panels, options);
  summary.work = fmt::format("{} of {} steps in {}", drawn ? "a Wishart draw" : "a walk",
                             format_count(walk.steps), counted(walk.dims, "dimension"));
  if (drawn) summary.traffic = 0;
  return {products, panels, summary};
}

NoiseGram sum_noise(const Backends& backends, PanelDriver& driver, const Walk& walk,
                    const WalkPlan& plan, const Sequence& sequence) {
  EmptyPanels columns(walk.steps, walk.dims);
  NoiseReducer reducer(backends, walk, plan.products, driver.coarsest_products(plan.products));
  driver.reduce(columns, reducer, plan.panels, sequence);
  return reducer.finish();
}

WalkGram gram_of(Job& job, PanelDriver& driver, const Walk& walk, const WalkPlan& plan,
                 const Sequence& sequence) {
  Backend& device = job.device();
  if (walk.method == Method::wishart)
    return filter_noise(device, walk,
                        draw_wishart(job.backends, walk, Purpose::wishart, walk.repeat));
  if (is_isotropic(walk))
    return filter_noise(device, walk, sum_noise(job.backends, driver, walk, plan, sequence));

  // Dimensions that differ share no filter, so their trajectory is formed and taken as data.
  CentredGram gram;
  {
    WalkPanels panels(job, walk, ElementType::float64);
    GramReducer reducer(device, walk.steps, plan.products, GramReducer::Moments::rows);
    driver.reduce(panels, reducer, plan.panels, sequence);
    gram = reducer.finish(driver.coarsest_products(plan.products));
  }
  if (!establish_errors(job, driver.team(), gram, false)) {
    gram = {};
    return gram_of(
        job, driver, walk,
        plan_walk(job, walk, {.components = 1, .spectrum = Spectrum::top}, ElementType::float64),
        sequence);
  }
  std::vector<double> squared_norms = download_values(device, rows_of(gram.moments, 1, 1));
  return {std::move(gram), std::move(squared_norms)};
}

}  // namespace gramscope::detail
