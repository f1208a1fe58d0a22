// A sweep's members are made in stacks. Each must still be the walk that its seed and repeat name.
#include <cmath>
#include <numbers>

#include "core/eigenpairs.hpp"
#include "support.hpp"

namespace gramscope::test {
namespace {

constexpr Index kSweptComponents = 3;

double content_of_cosine(const Matrix& scores, Index k) {
  const auto n = double(scores.rows());
  double overlap = 0, squares = 0;
  for (Index t = 0; t < scores.rows(); ++t) {
    overlap += scores(t, k) * std::cos(std::numbers::pi * double(k + 1) * (double(t) + 0.5) / n);
    squares += scores(t, k) * scores(t, k);
  }
  return 2 / n * overlap * overlap / squares;
}

class Sweeping : public DeviceTest {
 protected:
  /// A Wishart draw has no trajectory, so it is compared with the same draw made alone.
  ReferencePca reference_for(const Walk& walk) {
    if (walk.method == Method::direct) return reference_pca(trajectory_of(context(), walk));
    const SimulationResult alone = simulate(context(), walk);
    return {alone.eigenvalues, alone.scores};
  }

  void expect_members(std::span<const Walk> walks, Index repeats, Precision precision,
                      double tolerance) {
    const SweepResult result =
        sweep(context(), walks, repeats, {.components = kSweptComponents, .precision = precision});
    for (std::size_t setting = 0; setting < walks.size(); ++setting) {
      const Ensemble& ensemble = result.ensembles[setting];
      Walk walk = walks[setting];
      for (Index repeat = 0; repeat < repeats; ++repeat, ++walk.repeat) {
        SCOPED_TRACE(testing::Message() << "setting " << setting << ", repeat " << repeat);
        const ReferencePca expected = reference_for(walk);
        const double* values = &ensemble.eigenvalues(repeat, 0);
        const Vector spectrum(values, values + ensemble.eigenvalues.cols());
        ASSERT_TRUE(same_spectrum(spectrum, expected.eigenvalues, tolerance));
        double total = 0;
        for (const double value : expected.eigenvalues) total += value;
        ASSERT_NEAR(ensemble.total_variances[repeat] / total, 1, tolerance);
        for (Index k = 0; k < kSweptComponents; ++k) {
          ASSERT_NEAR(ensemble.cosine_content(repeat, k), content_of_cosine(expected.scores, k),
                      10 * tolerance);
        }
      }
    }
  }
};
GRAMSCOPE_RUN_ON(Sweeping, devices());

TEST_P(Sweeping, GivesEachMemberOfEveryRouteItsOwnWalk) {
  const std::array walks{
      Walk{.steps = 11, .dims = 40},
      Walk{.steps = 11, .dims = 40, .alpha = 0.2, .momentum = 0.5, .drift = 0.7, .start = 2},
      Walk{.steps = 11, .dims = 40, .alpha = 0.1, .momentum = 0.3, .drift = 0.1, .decay = 0.2},
      Walk{.steps = 11, .dims = 11, .drift = 0.5, .method = Method::wishart},
      Walk{.steps = 11, .dims = 30, .seed = 5, .repeat = 7},
      Walk{.steps = 6, .dims = 40, .alpha = 0.3},
      Walk{.steps = 11, .dims = 5}};
  expect_members(walks, 4, Precision::float64, 1e-6);
}

TEST_P(Sweeping, KeepsTheBoundOfItsFastestProducts) {
  const std::array walks{Walk{.steps = 9, .dims = 4000, .drift = 0.3}};
  expect_members(walks, 5, Precision::mixed, 1e-4);
}

TEST_P(Sweeping, MayEndAGroupWithinARepeat) {
  const std::array walks{Walk{.steps = 4, .dims = 6}, Walk{.steps = 4, .dims = 6, .alpha = 0.5},
                         Walk{.steps = 4, .dims = 7}};
  // Groups have 256 or 512 members, which three settings do not divide.
  expect_members(walks, 175, Precision::float64, 1e-6);
}

TEST_P(Sweeping, ChecksEachMemberOfAStack) {
  if (backend().traits().largest_batched_eigh == 0) GTEST_SKIP() << "it solves no stacks";
  constexpr Index kOrder = 5;
  Matrix stack = tabulate(3 * kOrder, kOrder,
                          [](Index i, Index j) { return i % kOrder == j ? double(i + 1) : 0.1; });
  const auto solve = [&] { detail::batched_eigenpairs(backend(), place(stack), 2, [](double) {}); };
  EXPECT_NO_THROW(solve());
  // The solver reads one triangle, and the check both.
  stack(2 * kOrder + 3, 4) += 1e-6;
  EXPECT_TRUE(fails(ErrorKind::failed, "residual", solve));
}

}  // namespace
}  // namespace gramscope::test
