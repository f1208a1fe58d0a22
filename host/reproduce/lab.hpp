// What an experiment works with, and the experiments.
#pragma once

#include "gramscope/reproduce.hpp"
#include "report/page.hpp"

namespace gramscope::detail {

struct Expected {
  std::optional<double> published = {};
  std::optional<double> predicted = {};
};

struct Lab {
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
void lissajous_curves(Lab& lab);
void confined_walks(Lab& lab);
void explained_variance(Lab& lab);
void cosine_scores(Lab& lab);
void anisotropic_spectrum(Lab& lab);
void anisotropic_curves(Lab& lab);
void momentum_spectra(Lab& lab);
void iterate_averages(Lab& lab);
void confined_curves(Lab& lab);
void regression_steps(Lab& lab);
void regression_curves(Lab& lab);
void linear_classifier(Lab& lab);

// The second.
void formula_tables(Lab& lab);
void four_classes(Lab& lab);
void asymptotic_equivalent(Lab& lab);
void mnist_clusters(Lab& lab);
void eeg_clusters(Lab& lab);

}  // namespace gramscope::detail
