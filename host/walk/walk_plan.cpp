#include "walk/walk_plan.hpp"

#include "core/cost_model.hpp"
#include "core/text.hpp"
#include "walk/noise_gram.hpp"
#include "walk/trajectory.hpp"

namespace gramscope::detail {
namespace {

using Route = WalkPlan::Route;

Route route_of(const Walk& walk) {
  if (walk.steps > walk.dims) return Route::covariance;
  if (walk.method == Method::wishart) return Route::wishart;
  return is_isotropic(walk) ? Route::noise : Route::trajectory;
}

/// The one place that chooses a walk's products. The error of white noise is known beforehand, so
/// it takes the fastest type that keeps the mode's bound.
Arithmetic walk_arithmetic(const Hardware& hardware, const Walk& walk, Precision asked) {
  const Route route = route_of(walk);
  const bool always_float64 = route == Route::covariance || route == Route::wishart;
  Arithmetic arithmetic = plain_arithmetic(hardware, always_float64 ? Precision::float64 : asked);
  if (arithmetic.precision == Precision::float64) return arithmetic;

  const auto error_in = [&](ElementType type) { return noise_error(walk, type); };
  const double allowed = 0.9 * promised_error(arithmetic.precision);
  // Heavy tails could overflow 16 bits, and their largest entries do not average out. Without exact
  // steps, nothing would show what bfloat16 does to one loud entry of a trajectory.
  const bool averages_out = route == Route::noise && walk.noise.law != NoiseLaw::student_t;
  if (averages_out && hardware.device.tensor_cores && walk.dims >= 2 * walk.steps &&
      error_in(ElementType::float16) <= 0.93 * promised_error(Precision::mixed)) {
    arithmetic.product = ElementType::float16;
  } else if (averages_out && arithmetic.precision == Precision::fast &&
             error_in(ElementType::bfloat16) <= allowed) {
    arithmetic.product = ElementType::bfloat16;
  } else if (route == Route::trajectory || error_in(ElementType::float32) <= allowed) {
    arithmetic.product = float32_or_better(hardware.device);
  } else {
    arithmetic.product = ElementType::float64;
  }
  return arithmetic;
}

/// Drawing a Wishart matrix multiplies a triangular factor of this shape.
DataShape wishart_factor(const Walk& walk) { return {walk.steps, walk.steps + 1}; }

double noise_seconds(const Hardware& hardware, const DataShape& noise, ElementType product) {
  return input_seconds(hardware, noise) +
         product_seconds(hardware.device, noise.entries() * static_cast<double>(noise.rows),
                         product, noise.rows);
}

ComponentsPlan plan_noise(const Hardware& hardware, const Walk& walk, const PcaOptions& options,
                          const Arithmetic& arithmetic, Plan& summary) {
  const Index n = walk.steps;
  const bool drawn = walk.method == Method::wishart;
  // Filtering the sum takes a second matrix.
  const double filtering_bytes = 2 * bytes_of(n, n);
  SolverPlan solver = plan_pca_solver(hardware, n, walk.dims, options, filtering_bytes);
  const DataShape noise = drawn ? wishart_factor(walk) : DataShape{n, walk.dims};
  const PanelPlan panels =
      drawn ? PanelPlan{.whole = {0, 0, n, walk.dims}, .lines = walk.dims}
            : plan_panels(noise, NoiseReducer::cost(hardware, n, arithmetic.product), hardware);

  add_pass(summary, drawn ? Pass{"Wishart draw", arithmetic.product_name(), 1, n, noise.cols}
                          : describe_pass("Gram matrix of the noise", arithmetic, panels));
  raise_memory(summary, hardware, std::max(panels.bytes, filtering_bytes));
  summary.operations = noise.entries() * static_cast<double>(n);
  summary.traffic = drawn ? 0 : bytes_of(n, n);
  summary.seconds +=
      noise_seconds(hardware, noise, arithmetic.product) / (drawn ? 1 : hardware.ranks);
  return {{arithmetic, panels}, {}, solver};
}

ComponentsPlan plan_trajectory(const Hardware& hardware, const Walk& walk,
                               const PcaOptions& options, const Arithmetic& arithmetic,
                               Plan& summary) {
  const DataShape data = trajectory_shape(walk, ElementType::float64);
  hardware.budget.require(data.generator_bytes, "a full covariance", "use variances");
  ComponentsPlan plan = walk.steps > walk.dims
                            ? plan_covariance(hardware, data, options, arithmetic.precision)
                            : plan_gram(hardware, data, options, arithmetic);
  add_passes(summary, hardware, data, plan);
  if (has_full_covariance(walk)) {
    // Each step's noise is mixed by a d × d matrix.
    summary.seconds +=
        product_seconds(hardware.device, 2 * data.entries() * static_cast<double>(walk.dims),
                        ElementType::float64, walk.steps);
  }
  return plan;
}

void check_band(const Walk& walk, Index draws) {
  constexpr Index kMostDraws = 10'000;
  if (draws < 0 || draws > kMostDraws)
    reject("a band takes 0 to {} draws, not {}", format_count(kMostDraws), draws);
  if (const std::string reason = why_not_wishart(walk); draws > 0 && !reason.empty())
    reject("a band comes from Wishart draws, which do not apply, because {}", reason);
}

}  // namespace

double prediction_seconds(const Hardware& hardware, const Walk& walk, Index components) {
  // Recurrences over the steps, which no vector unit shortens. Curvatures take some tens of modes.
  const double seconds_for_each = has_curvatures(walk) ? 2e-5 : 1e-7;
  return seconds_for_each * static_cast<double>(walk.steps) * static_cast<double>(components) /
         static_cast<double>(std::min<Index>(hardware.threads, components));
}

WalkPlan make_walk_plan(const Hardware& hardware, const Walk& walk, const PcaOptions& options) {
  const Route route = route_of(walk);
  const Arithmetic arithmetic = walk_arithmetic(hardware, walk, options.precision);
  Plan summary = begin_summary(
      fmt::format("{} of {} steps in {}", route == Route::wishart ? "a Wishart draw" : "a walk",
                  format_count(walk.steps), counted(walk.dims, "dimension")),
      hardware, arithmetic);
  const bool forms_trajectory = route == Route::trajectory || route == Route::covariance;
  ComponentsPlan components = (forms_trajectory ? plan_trajectory : plan_noise)(
      hardware, walk, options, arithmetic, summary);
  add_solver(summary, hardware, components.solver, walk.steps,
             route == Route::covariance ? components.sum.panels.input_bytes : 0);
  return {route, std::move(components), std::move(summary)};
}

WalkPlan make_simulation_plan(const Hardware& hardware, const Walk& walk,
                              const PcaOptions& options) {
  check_band(walk, options.band_draws);
  WalkPlan plan = make_walk_plan(hardware, walk, options);
  const SolverPlan& solver = plan.components.solver;
  Plan& summary = plan.summary;
  summary.seconds += prediction_seconds(hardware, walk, solver.vectors);
  // The scores and the lengths over time, measured and predicted, with their working copies.
  raise_memory(summary, hardware, 0, bytes_of(walk.steps, 4 * solver.vectors + 16));
  if (plan.route == Route::covariance) {
    const DataShape data = trajectory_shape(walk, ElementType::float64);
    add_pass(summary,
             describe_pass("motion", plan.components.sum.arithmetic, plan.components.sum.panels));
    summary.seconds +=
        input_seconds(hardware, data) + memory_seconds(hardware.host, 8 * data.bytes());
  }
  // A band needs no vectors, but one of them checks the values.
  plan.band_solver =
      solver.all_values ? plan_solver(hardware.device, solver.order, 1, true) : solver;
  const double draw_seconds = noise_seconds(hardware, wishart_factor(walk), ElementType::float64) +
                              plan.band_solver.seconds;
  summary.seconds += static_cast<double>(options.band_draws) * draw_seconds / hardware.ranks;
  return plan;
}

}  // namespace gramscope::detail
