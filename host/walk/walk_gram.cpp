#include "walk/walk_gram.hpp"

#include "walk/trajectory.hpp"

namespace gramscope::detail {
namespace {

WalkGram sum_trajectory(Job& job, Driver& driver, const Walk& walk, const SumPlan& plan,
                        const Stage& stage) {
  Backend& device = job.device();
  job.log.multiplied_in(plan.arithmetic);
  WalkPanels panels(job, walk, ElementType::float64);
  GramReducer reducer(device, walk.steps, plan.arithmetic.product, GramReducer::Moments::rows);
  reduce_panels(job, driver, panels, reducer, plan.panels, stage);
  CentredGram gram = reducer.finish(coarsest_product(plan.arithmetic, driver.has_foreign_parts()));
  std::vector<double> squared_norms = download_values(device, rows_of(gram.moments, 1, 1));
  return {std::move(gram), std::move(squared_norms)};
}

}  // namespace

NoiseGram sum_noise(Job& job, Driver& driver, const Walk& walk, const SumPlan& plan,
                    const Stage& stage) {
  EmptyPanels columns(walk.steps, walk.dims);
  NoiseReducer reducer(job.backends, walk, plan.arithmetic.product,
                       coarsest_product(plan.arithmetic, driver.has_foreign_parts()));
  reduce_panels(job, driver, columns, reducer, plan.panels, stage);
  return reducer.finish();
}

WalkGram gram_of(Job& job, Driver& driver, const Walk& walk, const WalkPlan& plan,
                 const Stage& stage, bool is_second_pass) {
  const ComponentsPlan& passes = plan.components;
  if (plan.route != WalkPlan::Route::trajectory) {
    job.log.multiplied_in(passes.sum.arithmetic);
    return filter_noise(job.device(), walk,
                        plan.route == WalkPlan::Route::wishart
                            ? draw_wishart(job.backends, walk, Purpose::wishart, walk.repeat)
                            : sum_noise(job, driver, walk, passes.sum, stage));
  }
  if (!is_second_pass) {
    WalkGram gram = sum_trajectory(job, driver, walk, passes.sum, stage);
    if (establish_errors(job, driver, gram.centred, passes.precision(), false)) return gram;
  }
  return sum_trajectory(job, driver, walk, passes.fallback.value(), stage);
}

}  // namespace gramscope::detail
