// When a verdict can be given, and its words.
#include "verdict/verdict.hpp"

#include <cmath>

#include "core/options.hpp"
#include "core/text.hpp"
#include "verdict/fit.hpp"
#include "verdict/sign_flip.hpp"

namespace gramscope::detail {
namespace {

constexpr Index kFewestRows = 8;
constexpr double kLevel = 0.05;
constexpr double kMostRoundingToFit = 0.2;
constexpr double kMostRoundingToTest = 0.8;

std::string describe_test(const RandomWalkTest& test, Index rows) {
  if (test.p_value > kLevel) {
    return fmt::format("The steps are consistent with a random walk (p = {:.2g}){}.", test.p_value,
                       rows < 16 ? ", though so few rows could show only a strong departure" : "");
  }
  return fmt::format(
      "This is more than a random walk (p = {:.2g}): the mean cosine is {:+.3g} between "
      "neighbouring steps and {:+.3g} between distant ones, where a walk has 0.",
      test.p_value, test.band_cosines[0], test.band_cosines[2]);
}

void describe_components(const Components& components, const RandomWalkTest& test,
                         std::vector<std::string>& sentences) {
  const NullBand& band = test.eigenvalues;
  const double first = components.eigenvalues[0];
  if (test.p_value > kLevel) {
    sentences.push_back(
        fmt::format("A first component of {:.0f}% and smooth curves in the plots are what any walk "
                    "with these step "
                    "sizes draws: do not read them as features of the loss surface.",
                    100 * components.explained_variance_ratio[0]));
    return;
  }
  sentences.push_back(
      first >= band.low[0] && first <= band.high[0]
          ? "The first component is as large as a walk with these step sizes would make it."
          : fmt::format("The first component has {:.3g} times the variance that a walk with these "
                        "step sizes would give it.",
                        first / band.median[0]));
  Index cosines = 0;
  while (cosines < std::ssize(band.low) && components.cosine_content[cosines] >= 0.9) ++cosines;
  if (cosines > 0) {
    sentences.push_back(
        fmt::format("The shape of the first {} is still just the cosine that any random walk "
                    "draws, and means nothing by itself.",
                    cosines == 1 ? "component" : counted(cosines, "component")));
  }
}

void describe_fit(const Fit& fit, const RandomWalkTest& test, std::vector<std::string>& sentences) {
  if (!fit.adequate) {
    sentences.push_back(
        fmt::format("No model fits: the closest, {}, leaves a pattern in the steps, so take its "
                    "numbers as rough. "
                    "A shorter {} or {} may find parts that do fit.",
                    fit.model, option::range("FIRST:LAST"), option::per_layer()));
  } else if (fit.model == "walk" && test.p_value <= kLevel) {
    sentences.emplace_back("Neither drift, momentum nor confinement is clear enough to name.");
  }
  if (fit.momentum != 0) {
    sentences.push_back(fmt::format("Each step {} the last: momentum {:.3g} ± {:.1g}.",
                                    fit.momentum > 0 ? "carries on from" : "partly undoes",
                                    fit.momentum, fit.momentum_error));
  }
  if (fit.drift > 0) {
    sentences.push_back(fmt::format(
        "It moves steadily in one direction: a drift of {:.3g} ± {:.1g} times the noise of a step.",
        fit.drift, fit.drift_error));
  }
  if (fit.critical_radius && fit.start_distance) {
    sentences.push_back(
        fmt::format("It is pulled towards a minimum: alpha {:.3g} ± {:.1g}. In lengths of a step's "
                    "noise it starts {:.3g} away and settles at "
                    "r_c = {:.3g} (n_c = {:.3g} steps); once there, averaging or a lower learning "
                    "rate helps, and more steps do not.",
                    fit.alpha, fit.alpha_error, *fit.start_distance, *fit.critical_radius,
                    std::pow(*fit.critical_radius, 2)));
  }
  if (std::abs(fit.decay) > 4 * fit.decay_error) {
    sentences.push_back(fmt::format("The noise {} every {:.3g} steps.",
                                    fit.decay > 0 ? "halves" : "doubles",
                                    std::log(2) / std::abs(fit.decay)));
  }
}

std::string rounding_advice(double share) {
  return fmt::format(
      "rounding of the stored values makes up {:.0f}% of each step; use {}, or save "
      "checkpoints in float32",
      100 * share, option::every());
}

}  // namespace

Verdict no_verdict(std::string reason) {
  Verdict verdict;
  verdict.sentences = {"There is no verdict: " + reason + "."};
  verdict.withheld = std::move(reason);
  return verdict;
}

Verdict make_verdict(Backend& host, StopToken& stop, const Trajectory& trajectory,
                     const std::vector<Index>& rows, Index dims, const Components* components,
                     std::uint64_t seed) {
  if (trajectory.rows() > dims) return no_verdict("there are more rows than dimensions");
  if (std::ranges::max(trajectory.motion) == 0) return no_verdict("nothing moves");
  if (std::ssize(rows) < kFewestRows) {
    return no_verdict(fmt::format("too few distinct rows to tell ({}, where {} are needed)",
                                  rows.size(), kFewestRows));
  }
  Verdict verdict;
  {
    const Increments increments(trajectory, rows);
    verdict.random_walk = sign_flip_test(host, stop, increments, seed);
    if (verdict.random_walk->rounding_share > kMostRoundingToTest) {
      return no_verdict(rounding_advice(verdict.random_walk->rounding_share));
    }
    if (components != nullptr) {
      add_null_bands(host, stop, increments, trajectory.rows(), components->scores.cols(), seed,
                     *verdict.random_walk);
    }
  }
  const RandomWalkTest& test = *verdict.random_walk;
  verdict.sentences.push_back(describe_test(test, std::ssize(rows)));
  if (components != nullptr) describe_components(*components, test, verdict.sentences);

  const bool too_coarse = test.rounding_share > kMostRoundingToFit;
  if (!too_coarse) verdict.fit = fit_process(trajectory, rows, test.rounding_share);
  if (verdict.fit) {
    describe_fit(*verdict.fit, test, verdict.sentences);
  } else {
    verdict.withheld = too_coarse
                           ? rounding_advice(test.rounding_share)
                           : "the path is so smooth that it shows no noise to fit a model to";
    verdict.sentences.push_back("No model is fitted: " + verdict.withheld + ".");
  }
  return verdict;
}

}  // namespace gramscope::detail
