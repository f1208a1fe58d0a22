// The prediction's eigenpairs on every instruction set, against a closed form and a dense solver.
#include <cmath>
#include <numbers>

#include "support.hpp"

namespace gramscope::test {
namespace {

using Predicting = DeviceTest;
GRAMSCOPE_RUN_ON(Predicting, simd_targets());

TEST_P(Predicting, GivesARandomWalkItsCosines) {
  constexpr Index kSteps = 700, kCount = 31;
  const Prediction prediction = predict({.steps = kSteps, .dims = 1000}, kCount);
  for (Index k = 0; k < kCount; ++k) {
    const double angle = std::numbers::pi * double(k + 1) / kSteps;
    const double value = 1 / (4 * std::pow(std::sin(angle / 2), 2));
    // Where k + 1 divides the steps, pivots vanish, and the last digits are lost.
    EXPECT_NEAR(prediction.eigenvalues[k] / value, 1, kSteps % (k + 1) == 0 ? 1e-8 : 1e-10) << k;
    const double height = std::sqrt(2 * value / kSteps);
    for (Index t = 0; t < kSteps; ++t)
      ASSERT_NEAR(prediction.scores(t, k) / height, std::cos(angle * (double(t) + 0.5)), 1e-7) << k;
  }
}

TEST_P(Predicting, TellsCloseEigenvaluesApart) {
  constexpr Index kSteps = 120;
  // With unit vectors as its noise, a walk has exactly the expected Gram matrix.
  const Matrix unit = tabulate(kSteps, kSteps, [](Index i, Index j) { return i == j; });
  for (const Walk& walk : {Walk{kSteps, kSteps, 1}, Walk{kSteps, kSteps, 1 - 1e-7},
                           Walk{kSteps, kSteps, 0.9}, Walk{kSteps, kSteps, 0.5, 0.95},
                           Walk{.steps = kSteps, .dims = kSteps, .alpha = 0.1, .decay = 0.3}}) {
    const Vector expected = reference_pca(run_process(walk, unit)).eigenvalues;
    EXPECT_TRUE(same_spectrum(predict(walk, kSteps - 1).eigenvalues, expected, 1e-8)) << walk.alpha;
  }
}

}  // namespace
}  // namespace gramscope::test
