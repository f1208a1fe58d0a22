#include <cmath>
#include <numbers>
#include <numeric>

#include "support.hpp"

namespace gramscope::test {
namespace {

std::vector<Walk> processes(Index steps, Index dims) {
  return {{steps, dims},
          {.steps = steps, .dims = dims, .momentum = 0.95, .seed = 1},
          {.steps = steps, .dims = dims, .alpha = 0.05, .seed = 2},
          {.steps = steps, .dims = dims, .alpha = 1.7, .seed = 3},
          {.steps = steps, .dims = dims, .drift = 0.4, .seed = 4},
          {.steps = steps, .dims = dims, .decay = 0.1, .seed = 5},
          {steps, dims, 0.02, 0.8, 0.3, 0.01, 6},
          {steps, dims, 0.5, -0.4, 5, 0, 7}};
}

using Simulation = DeviceTest;
GRAMSCOPE_RUN_ON(Simulation, devices());

TEST_P(Simulation, FollowsTheRecurrence) {
  for (const Walk& walk : processes(50, 90)) {
    const Matrix noise =
        trajectory_of(context(), {.steps = 50, .dims = 90, .alpha = 1, .seed = walk.seed});
    EXPECT_TRUE(near(trajectory_of(context(), walk), run_process(walk, noise), 1e-11));
    const MatrixView on_device = blank(50, 90);
    generate_trajectory(context(), walk, on_device);
    EXPECT_TRUE(near(fetch(on_device), run_process(walk, noise), 1e-11));
  }
}

TEST_P(Simulation, EqualsThePcaOfItsTrajectory) {
  for (const auto& [steps, dims] : {std::pair<Index, Index>{41, 1100}, {300, 7}}) {
    for (const Walk& walk : processes(steps, dims)) {
      const ReferencePca expected = reference_pca(trajectory_of(context(), walk));
      for (const Precision precision : kPrecisions) {
        const SimulationResult result = simulate(context(), walk, {2, Spectrum::full, precision});
        const double bound = eigenvalue_bound(precision);
        EXPECT_TRUE(same_spectrum(result.eigenvalues, expected.eigenvalues, bound)) << walk.seed;
        EXPECT_TRUE(same_scores(result.scores, expected.scores, bound)) << walk.seed;
      }
    }
  }
}

TEST_P(Simulation, IsTheSameForAnyPanelsThreadsOrBackend) {
  Context reference({.device = "cpu", .threads = 1});
  const TemporaryFolder folder;
  for (const auto& [steps, dims] : {std::pair<Index, Index>{30, 2500}, {700, 9}}) {
    const Walk walk{steps, dims, 0.02, 0.5, 0.1, 0.001, 11};
    const PcaOptions options{.components = 1, .precision = Precision::float64};
    const Vector expected = simulate(reference, walk, options).eigenvalues;
    for (const ContextOptions& resources : {ContextOptions{.threads = 3}, {.memory = 160'000}}) {
      Context context = make_context(resources);
      EXPECT_TRUE(same_spectrum(simulate(context, walk, options).eigenvalues, expected,
                                GetParam() == "cpu" ? 1e-10 : 1e-5));
      save_trajectory(context, walk, folder / "walk.npy", ElementType::float64);
      EXPECT_TRUE(near(read_matrix(*open_matrix(folder / "walk.npy")),
                       trajectory_of(reference, walk), GetParam() == "cpu" ? 1e-12 : 1e-4));
    }
  }
}

TEST_P(Simulation, ApproachesThePrediction) {
  const SimulationResult result = simulate(context(), {24, 20'000, 0.05, 0.5, 0.2, 0.01}, {3});
  EXPECT_TRUE(same_spectrum(result.prediction.eigenvalues, result.eigenvalues, 0.04));
  EXPECT_TRUE(same_scores(result.scores, result.prediction.scores, 0.02));
  EXPECT_NEAR(result.total_variance / result.prediction.total_variance, 1, 0.02);
}

TEST_P(Simulation, RefusesWhatDivergesOrCannotFit) {
  for (const auto& refusal :
       std::vector<std::pair<Walk, std::string>>{{{10, 20, -0.1}, "alpha -0.1 diverges"},
                                                 {{10, 20, 3.1, 0.5}, "between 0 and 3"},
                                                 {{10, 20, NAN}, "alpha"},
                                                 {{10, 20, 0, 1.01}, "momentum 1.01 diverges"},
                                                 {{10, 20, 0, 0, INFINITY}, "drift"},
                                                 {{10, 20, 0, 0, 0, -1}, "decay"},
                                                 {{1, 20}, "two rows"},
                                                 {{10, 0}, "dims"}}) {
    EXPECT_TRUE(fails(ErrorKind::invalid_input, refusal.second,
                      [&] { simulate(context(), refusal.first); }));
  }
  EXPECT_TRUE(fails(ErrorKind::too_large, "needs 14.2 EiB",
                    [&] { simulate(context(), {1'011'400'000, Index{1} << 40}); }));
}

TEST(Prediction, IsTheClosedFormForAPlainWalk) {
  for (const Index steps : {2, 7, 3000, 100'000}) {
    const Prediction prediction = predict({steps, 1}, 5);
    const auto n = static_cast<double>(steps);
    EXPECT_NEAR(prediction.total_variance / ((n * n - 1) / 6), 1, 1e-10);
    for (Index k = 0; k < std::min<Index>(5, steps - 1); ++k) {
      const double angle = std::numbers::pi * static_cast<double>(k + 1) / n;
      const double expected = 1 / (4 * std::pow(std::sin(angle / 2), 2));
      // Half the digits go where a pivot vanishes, as one does at 7 steps.
      EXPECT_NEAR(prediction.eigenvalues[k] / expected, 1, 2e-8);
      EXPECT_NEAR(prediction.asymptotic_eigenvalues[k] / expected, 1, 1e-12);
      EXPECT_NEAR(prediction.cosine_content[k], 1, 1e-9);
      EXPECT_NEAR(prediction.scores(0, k) / std::sqrt(2 * expected / n), std::cos(angle / 2), 1e-6);
    }
  }
}

/// A walk whose noise is exactly orthonormal and orthogonal to the drift, as it is when d → ∞.
Matrix ideal_trajectory(const Walk& walk) {
  const auto orthonormal = [&](Index t, Index j) {
    const auto d = static_cast<double>(walk.steps + 1);
    return std::sqrt(2 / d) * std::cos(std::numbers::pi * double(t + 1) * (double(j) + 0.5) / d);
  };
  return run_process(walk, tabulate(walk.steps, walk.steps + 1, orthonormal));
}

TEST(Prediction, IsExactForEveryProcess) {
  std::vector<Walk> walks = processes(120, 1);
  for (const Walk& edge : {Walk{120, 1, 0, 1},
                           {120, 1, 2},
                           {120, 1, 0.3, 1},
                           {120, 1, 0, -1},
                           {120, 1, 0, 0.999, 100},
                           {3, 1, 0.5, 0.5, 1, 1}}) {
    walks.push_back(edge);
  }
  for (const Walk& walk : walks) {
    SCOPED_TRACE(testing::Message() << walk.alpha << " " << walk.momentum << " " << walk.drift);
    const ReferencePca expected = reference_pca(ideal_trajectory(walk));
    EXPECT_TRUE(same_spectrum(predict(walk, 119).eigenvalues, expected.eigenvalues, 1e-6));
    const Prediction leading = predict(walk, 2);
    EXPECT_TRUE(same_scores(leading.scores, expected.scores, 1e-5));
    EXPECT_NEAR(leading.total_variance /
                    std::reduce(expected.eigenvalues.begin(), expected.eigenvalues.end()),
                1, 1e-10);
  }
}

TEST(Prediction, HandlesAFlatSpectrum) {
  const Prediction prediction = predict({.steps = 500, .dims = 1, .alpha = 1}, 3);
  EXPECT_TRUE(same_spectrum(prediction.eigenvalues, {1, 1, 1}, 1e-9));
  EXPECT_NEAR(prediction.total_variance, 499, 1e-9);
}

TEST(Prediction, DiffersFromTheLargeNFormulasAsKnown) {
  const auto ratio = [](const Walk& walk) {
    const Prediction prediction = predict(walk, 1);
    return prediction.eigenvalues[0] / prediction.asymptotic_eigenvalues[0];
  };
  EXPECT_NEAR(ratio({.steps = 1000, .dims = 1, .momentum = 0.99}), 1.009, 1e-3);
  EXPECT_NEAR(ratio({.steps = 1000, .dims = 1, .momentum = 0.999}), 1.82, 1e-2);
  EXPECT_NEAR(ratio({.steps = 3000, .dims = 1, .alpha = 0.001}), 0.54, 1e-2);
}

TEST(Prediction, GivesTheRadiusAtWhichAWalkSettles) {
  EXPECT_FALSE(predict({10, 1}).critical_radius);
  for (const Walk& walk : {Walk{400, 1, 0.1}, Walk{400, 1, 0.1, 0.8}}) {
    const Matrix x = ideal_trajectory(walk);
    EXPECT_NEAR(predict(walk).critical_radius.value_or(0), std::sqrt(products(x, x)(399, 399)),
                1e-9);
  }
}

}  // namespace
}  // namespace gramscope::test
