// What an experiment works with, and the experiments.
#pragma once

#include "gramscope/reproduce.hpp"
#include "report/page.hpp"

namespace gramscope::detail {

struct Expected {
  std::optional<double> published = {};
  std::optional<double> predicted = {};
};

struct ExperimentContext {
  Context& context;
  const ReproduceOptions& options;
  Page& gallery;
  std::string experiment = {};
  std::vector<Check> checks = {};

  Index sized(Index full, Index quick) const { return options.quick ? quick : full; }

  void expect_between(const std::string& quantity, Expected expected, double measured, double low,
                      double high) {
    checks.push_back(
        {experiment, quantity, expected.published, expected.predicted, measured, low, high});
  }
  /// Of the predicted value, or else of the published one.
  void expect_within(const std::string& quantity, Expected expected, double measured,
                     double tolerance) {
    const double target = expected.predicted ? *expected.predicted : expected.published.value();
    expect_between(quantity, expected, measured, target - tolerance, target + tolerance);
  }
  void expect_relative(const std::string& quantity, Expected expected, double measured,
                       double share) {
    expect_within(quantity, expected, measured,
                  share * (expected.predicted ? *expected.predicted : expected.published.value()));
  }
};

// The first paper, by figure.
void lissajous_curves(ExperimentContext& lab);
void confined_walks(ExperimentContext& lab);
void explained_variance(ExperimentContext& lab);
void cosine_scores(ExperimentContext& lab);
void anisotropic_spectrum(ExperimentContext& lab);
void anisotropic_curves(ExperimentContext& lab);
void momentum_spectra(ExperimentContext& lab);
void iterate_averages(ExperimentContext& lab);
void confined_curves(ExperimentContext& lab);
void regression_steps(ExperimentContext& lab);
void regression_curves(ExperimentContext& lab);
void linear_classifier(ExperimentContext& lab);

// The second.
void formula_tables(ExperimentContext& lab);
void four_classes(ExperimentContext& lab);
void asymptotic_equivalent(ExperimentContext& lab);
void predicted_accuracy(ExperimentContext& lab);
void mnist_clusters(ExperimentContext& lab);
void eeg_clusters(ExperimentContext& lab);

}  // namespace gramscope::detail
