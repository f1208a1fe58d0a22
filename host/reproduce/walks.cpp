// The simulated experiments of the first paper. Tolerances are multiples of the relative deviation
// √(2/d) that a finite dimension gives a variance.
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/text.hpp"
#include "pca/gram.hpp"
#include "report/run_text.hpp"
#include "report/trajectory_charts.hpp"
#include "reproduce/experiment.hpp"
#include "walk/derived.hpp"

namespace gramscope::detail {
namespace {

const Axis kSteps{"Step", false, true};

/// At the paper's size, or a quarter of it.
Walk walk_of(const ExperimentContext& lab, Index steps, Index dims) {
  return {.steps = lab.sized(steps, steps / 4),
          .dims = lab.sized(dims, dims / 4),
          .seed = lab.options.seed};
}

double deviation(Index dims) { return std::sqrt(2 / static_cast<double>(dims)); }

double sum_of_first(const std::vector<double>& values, Index count) {
  return std::reduce(values.begin(), values.begin() + count);
}

/// Neighbouring components mix by about 1/√d in angle, and more the closer they lie.
void expect_cosines(ExperimentContext& lab, const std::string& of, const SimulationResult& result,
                    Index count) {
  const double least =
      *std::min_element(result.cosine_content.begin(), result.cosine_content.begin() + count);
  lab.expect_between(
      fmt::format("least cosine content of {}{}", count, of), {1, 1}, least,
      1 - 8.0 * static_cast<double>(count * count) / static_cast<double>(result.dims), 1);
}

void add_shares(ExperimentContext& lab, const SimulationResult& result) {
  std::vector<double> formula(result.rows - 1);
  for (std::size_t k = 0; k < formula.size(); ++k)
    formula[k] = 6 / std::pow(std::numbers::pi * static_cast<double>(k + 1), 2);
  Chart chart = spectrum_axes("Explained variance ratio");
  chart.series = {{"measured", Mark::line, 0, reliable_spectrum(result, 1 / result.total_variance)},
                  {"6/(πk)², equation 12", Mark::dashed, kBlack, formula}};
  lab.gallery.figure(lab.experiment, chart, describe_walk(result.walk) + ".");
}

Walk anisotropic_walk(const ExperimentContext& lab) {
  Walk walk = walk_of(lab, 1000, 1000);
  walk.noise.random_covariance = true;
  return walk;
}

RegressionResult regression_of(ExperimentContext& lab) {
  return train_regression(
      lab.context,
      {.steps = lab.sized(1000, 250), .dims = lab.sized(10'000, 2500), .seed = lab.options.seed},
      {5});
}

/// For α = 1 the prediction is flat, and all the spread comes from the finite dimension.
void add_flat_spectrum(ExperimentContext& lab, const SimulationResult& result) {
  const double ratio = static_cast<double>(result.rows) / static_cast<double>(result.dims);
  lab.expect_relative("α = 1: λ₁, against Marchenko and Pastur",
                      {1, std::pow(1 + std::sqrt(ratio), 2)}, result.eigenvalues[0], 0.02);
  double inside = 0;
  for (std::size_t k = 0; k < result.eigenvalues.size(); ++k) {
    inside +=
        result.eigenvalues[k] >= result.band.low[k] && result.eigenvalues[k] <= result.band.high[k]
            ? 1
            : 0;
  }
  lab.expect_between("α = 1: share inside the band of 19 Wishart draws", {{}, 0.9},
                     inside / static_cast<double>(result.eigenvalues.size()), 0.7, 1);
  lab.gallery.figure("figure2_flat",
                     Chart{{"Component", true, true},
                           {"Eigenvalue"},
                           {{"Wishart band", Mark::band, 4, result.band.high, {}, result.band.low},
                            {"measured", Mark::line, 0, result.eigenvalues},
                            {"infinite dimensions", Mark::dashed, kBlack,
                             result.prediction.asymptotic_eigenvalues}}},
                     "The paper's deviation at α = 1 is the spread of a finite dimension: Wishart "
                     "draws have it too.");
}

}  // namespace

void lissajous_curves(ExperimentContext& lab) {
  const SimulationResult result =
      simulate(lab.context, walk_of(lab, 1000, 10'000), {5, Spectrum::top});
  lab.gallery.figure("figure1", pairs_plot(result.scores, "Measured"),
                     describe_walk(result.walk) + ".");
  lab.gallery.figure("figure1_predicted", pairs_plot(result.prediction.scores, "Predicted"),
                     "The Lissajous curves of equation 16.");
  expect_cosines(lab, "", result, 5);
}

void confined_walks(ExperimentContext& lab) {
  Chart spectra = spectrum_axes();
  Chart distances{{"Step", true, true}, {"Distance from the origin", true}};
  Walk walk = walk_of(lab, 3000, 30'000);
  SimulationResult result;
  for (int colour = 0; const double alpha : {1e-4, 1e-3, 1e-2, 1e-1, 1.0}) {
    walk.alpha = alpha;
    result = simulate(lab.context, walk, {.components = 1, .band_draws = alpha == 1 ? 19 : 0});
    const Prediction& theory = result.prediction;
    const std::string label = fmt::format("α = {:g}", alpha);
    spectra.series.push_back({label, Mark::line, colour, reliable_spectrum(result)});
    spectra.series.push_back(
        {alpha == 1 ? "large n" : "", Mark::dashed, kBlack, theory.asymptotic_eigenvalues});
    distances.series.push_back({label, Mark::line, colour, result.motion.origin_distances});
    distances.series.push_back({"", Mark::level, colour++, {theory.critical_radius.value()}});
    const bool settled = alpha * static_cast<double>(walk.steps) > 2;
    lab.expect_relative(
        label + ": last distance",
        {settled ? theory.critical_radius : std::nullopt, theory.motion.origin_distances.back()},
        result.motion.origin_distances.back(), 2.5 * deviation(walk.dims));
    if (alpha > 1e-2) continue;
    lab.expect_relative(label + ": λ₁",
                        {filter_gain({alpha}, 2, walk.steps), theory.eigenvalues[0]},
                        result.eigenvalues[0], 5 * deviation(walk.dims));
    if (alpha < 1e-2) continue;
    lab.expect_within(label + ": last eigenvalue over its formula", {1, 0.63},
                      result.eigenvalues.back() / theory.asymptotic_eigenvalues.back(), 0.03);
  }
  lab.gallery.figure("figure2_spectra", spectra,
                     fmt::format("{} in {}, with equation 24 as corrected.",
                                 counted(walk.steps, "step"), counted(walk.dims, "dimension")));
  lab.gallery.figure("figure2_distances", distances,
                     "Each dotted line is the critical radius of equation 25.");
  add_flat_spectrum(lab, result);
}

void explained_variance(ExperimentContext& lab) {
  const SimulationResult result = simulate(lab.context, walk_of(lab, 1000, 10'000), {12});
  add_shares(lab, result);
  for (const auto& [count, published] : {std::pair{1, 0.6}, {2, 0.8}, {12, 0.95}}) {
    const double predicted = sum_of_first(result.prediction.explained_variance_ratio, count);
    lab.expect_within(fmt::format("share of the first {}", count), {published, predicted},
                      sum_of_first(result.explained_variance_ratio, count),
                      5 * deviation(result.dims) * predicted * (1 - predicted));
  }
  const auto needed = [](const std::vector<double>& values) {
    double rest = 0.99 * std::reduce(values.begin(), values.end());
    return static_cast<double>(std::ranges::count_if(
        values, [&](double value) { return std::exchange(rest, rest - value) > 0; }));
  };
  lab.expect_within("components for 99%", {66, needed(result.prediction.asymptotic_eigenvalues)},
                    needed(result.eigenvalues), 4);
}

void cosine_scores(ExperimentContext& lab) {
  const SimulationResult result =
      simulate(lab.context, walk_of(lab, 1000, 10'000), {5, Spectrum::top});
  lab.gallery.figure("figure6",
                     scores_chart(result.scores, result.prediction.scores, "predicted", kSteps),
                     describe_walk(result.walk) + ".");
  const auto n = static_cast<double>(result.rows);
  for (const Index k : {1, 5}) {
    const double amplitude = std::sqrt(2 * result.prediction.eigenvalues[k - 1] / n);
    lab.expect_relative(fmt::format("amplitude of component {}", k),
                        {std::sqrt(2 * n) / (std::numbers::pi * static_cast<double>(k)), amplitude},
                        std::sqrt(2 * result.eigenvalues[k - 1] / n), 2.5 * deviation(result.dims));
  }
}

void anisotropic_spectrum(ExperimentContext& lab) {
  const SimulationResult result = simulate(lab.context, anisotropic_walk(lab), {1});
  add_shares(lab, result);
  // A square Marchenko–Pastur spectrum has half as many effective dimensions.
  lab.expect_within("share of the first", {0.608, result.prediction.explained_variance_ratio[0]},
                    result.explained_variance_ratio[0], 1.2 * deviation(result.dims / 2));
}

void anisotropic_curves(ExperimentContext& lab) {
  for (const bool mixed : {false, true}) {
    const SimulationResult result = simulate(
        lab.context, mixed ? anisotropic_walk(lab) : walk_of(lab, 1000, 1000), {5, Spectrum::top});
    lab.gallery.figure(mixed ? "figure8_random" : "figure8_isotropic",
                       pairs_plot(result.scores, mixed ? "Random covariance" : "Isotropic"),
                       describe_walk(result.walk) + ".");
    expect_cosines(lab, mixed ? ", random covariance" : ", isotropic", result, 3);
  }
}

void momentum_spectra(ExperimentContext& lab) {
  Chart chart = spectrum_axes();
  Walk walk = walk_of(lab, 1000, 10'000);
  for (int colour = 0; const double momentum : {0.0, 0.9, 0.99, 0.999}) {
    walk.momentum = momentum;
    const SimulationResult result =
        simulate(lab.context, walk, {1, Spectrum::full, Precision::float64});
    const std::string label = fmt::format("γ = {:g}", momentum);
    chart.series.push_back({label, Mark::line, colour++, reliable_spectrum(result)});
    chart.series.push_back({colour == 4 ? "equation 21" : "", Mark::dashed, kBlack,
                            result.prediction.asymptotic_eigenvalues});
    lab.expect_relative(
        label + ": λ₁",
        {result.prediction.asymptotic_eigenvalues[0], result.prediction.eigenvalues[0]},
        result.eigenvalues[0], 5 * deviation(walk.dims));
  }
  lab.gallery.figure("figure9", chart,
                     "With the strongest momentum the walk is too short for the formula, and "
                     "follows the exact prediction.");
}

void iterate_averages(ExperimentContext& lab) {
  Chart chart{{"Steps averaged", true, true}, {"Distance of the average", true}};
  Walk walk = walk_of(lab, 3000, 10'000);
  walk.start_on_sphere = true;
  for (int colour = 0; const double alpha : {1e-3, 1e-2, 1e-1}) {
    walk.alpha = alpha;
    const SimulationResult result = simulate(lab.context, walk, {1});
    const std::vector<double>& predicted = result.prediction.motion.average_distances;
    const std::string label = fmt::format("α = {:g}", alpha);
    chart.series.push_back({label, Mark::line, colour, result.motion.average_distances});
    chart.series.push_back({colour == 2 ? "predicted" : "", Mark::dashed, kBlack, predicted});
    chart.series.push_back(
        {"", Mark::post, colour++, {}, {std::pow(result.prediction.critical_radius.value(), 2)}});
    lab.expect_relative(label + ": distance of the whole average", {{}, predicted.back()},
                        result.motion.average_distances.back(), 2.5 * deviation(walk.dims));
  }
  lab.gallery.figure("figure10", chart,
                     "Walks that start on the critical sphere. Averaging helps only well beyond "
                     "the dotted critical number of steps.");
}

void confined_curves(ExperimentContext& lab) {
  Walk walk = walk_of(lab, 1000, 10'000);
  for (int number = 0; const double alpha : {1e-4, 1e-3, 1e-2, 1e-1}) {
    walk.alpha = alpha;
    const SimulationResult result = simulate(lab.context, walk, {5});
    const std::string label = fmt::format("α = {:g}", alpha);
    lab.gallery.figure(fmt::format("figure11_{}", ++number), pairs_plot(result.scores, label),
                       describe_walk(walk) + ".");
    lab.expect_relative(label + ": total variance", {{}, result.prediction.total_variance},
                        result.total_variance, 4 * deviation(walk.dims));
    if (alpha > 1e-2) continue;
    lab.expect_within(label + ": cosine content of the first",
                      {{}, result.prediction.cosine_content[0]}, result.cosine_content[0],
                      4 * deviation(walk.dims));
  }
}

void regression_steps(ExperimentContext& lab) {
  const RegressionResult result = regression_of(lab);
  lab.gallery.figure("figure14", decay_chart(result.step_lengths, {}, result.decay, kSteps),
                     describe_regression(result.regression) + ".");
  lab.expect_relative("rate of decay", {{}, result.predicted_decay}, result.decay,
                      2.5 / std::sqrt(static_cast<double>(result.rows)));
}

void regression_curves(ExperimentContext& lab) {
  const RegressionResult result = regression_of(lab);
  const SimulationResult& walk = result.decayed_walk;
  lab.gallery.figure("figure15_regression", pairs_plot(result.scores, "Regression"),
                     describe_regression(result.regression) + ".");
  lab.gallery.figure("figure15_walk", pairs_plot(walk.scores, "Decayed walk"),
                     describe_walk(walk.walk) + ".");
  lab.expect_within("share of the first, against the decayed walk's",
                    {{}, walk.prediction.explained_variance_ratio[0]},
                    result.explained_variance_ratio[0], 0.03);
  lab.expect_between("squared cosine between their first scores", {{}, 1},
                     score_overlap(result.scores, walk.scores, 0), 0.99, 1);
}

}  // namespace gramscope::detail
