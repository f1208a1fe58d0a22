#include <cmath>

#include "support.hpp"

namespace gramscope::test {
namespace {

/// Some rows of a trajectory, with their step numbers.
class Saved : public Source {
 public:
  Saved(Matrix all, std::vector<Index> steps) : all_(std::move(all)), steps_(std::move(steps)) {}
  Index rows() const override { return std::ssize(steps_); }
  Index cols() const override { return all_.cols(); }
  ElementType type() const override { return ElementType::float64; }
  std::vector<Index> steps() const override { return steps_; }
  void read(Index first_row, Index first_col, MatrixView out) const override {
    for (Index row = 0; row < out.rows; ++row)
      std::copy_n(&all_(steps_[first_row + row], first_col), out.cols, out.row<double>(row));
  }

 private:
  Matrix all_;
  std::vector<Index> steps_;
};

/// With noise of total variance 1, times `scale`.
Matrix path_of(Walk walk, Index steps, Index dims, unsigned seed, double scale = 1,
               double offset = 0) {
  const double root = std::sqrt(static_cast<double>(dims));
  walk.drift *= root;
  const Matrix x = run_process(walk, random_matrix(steps, dims, seed));
  return tabulate(steps, dims, [&](Index t, Index j) { return offset + scale * x(t, j) / root; });
}

using Judging = DeviceTest;
GRAMSCOPE_RUN_ON(Judging, devices());

TEST_P(Judging, RecoversEachModelFromUnevenSavesInMidRun) {
  std::vector<Index> steps{30};
  while (steps.size() < 60) steps.push_back(steps.back() + 1 + std::ssize(steps) % 3);
  for (const auto& [walk, model] : std::vector<std::pair<Walk, std::string>>{
           {{.decay = 0.01}, "walk"},
           {{.drift = 0.5}, "drift"},
           {{.alpha = 0.05}, "confined"},
           {{.momentum = 0.7}, "momentum"},
           {{.momentum = 0.5, .drift = 0.3}, "momentum+drift"},
           {{.alpha = 0.03, .momentum = 0.8}, "momentum+confined"}}) {
    const Matrix path = path_of(walk, steps.back() + 1, 1500, 1, 1e-3);
    const Verdict verdict = pca(context(), Saved(path, steps), {.components = 2}).verdict;
    ASSERT_TRUE(verdict.fit && verdict.random_walk) << model;
    const Fit& fit = *verdict.fit;
    EXPECT_EQ(fit.model, model);
    EXPECT_EQ(verdict.random_walk->p_value > 0.01, model == "walk");
    EXPECT_TRUE(fit.adequate) << model;
    EXPECT_NEAR(fit.alpha, walk.alpha, std::min(0.005, 4 * fit.alpha_error)) << model;
    EXPECT_NEAR(fit.momentum, walk.momentum, std::min(0.02, 4 * fit.momentum_error)) << model;
    EXPECT_NEAR(fit.drift, walk.drift, 0.02) << model;
    EXPECT_NEAR(fit.decay, walk.decay, 5e-4) << model;
    EXPECT_NEAR(fit.noise * 1e3, std::exp(-30 * walk.decay), 0.03) << model;
    EXPECT_NEAR(fit.effective_dims, 1500, 200) << model;
    if (walk.alpha > 0) {
      EXPECT_NEAR(fit.start_distance.value_or(0) / std::sqrt(products(path, path)(30, 30)), 1e3,
                  100);
    }
  }
}

TEST_P(Judging, CountsEveryFlipOfAShortRun) {
  const Verdict verdict = pca(context(), path_of({.drift = 3}, 8, 300, 2).view()).verdict;
  EXPECT_EQ(verdict.random_walk.value().p_value, 1.0 / 64);
  EXPECT_TRUE(
      mentions({pca(context(), path_of({}, 7, 300, 2).view()).verdict.withheld}, "too few"));
  EXPECT_TRUE(
      mentions({pca(context(), path_of({}, 30, 9, 2).view()).verdict.withheld}, "more rows"));
}

TEST_P(Judging, SaysWhenNoModelFits) {
  const Matrix smooth = path_of({.momentum = 0.9}, 60, 900, 3, 0.3);
  const Matrix rough = path_of({.alpha = 0.7}, 60, 900, 4);
  const Matrix both =
      tabulate(60, 900, [&](Index t, Index j) { return smooth(t, j) + rough(t, j); });
  const Verdict verdict = pca(context(), both.view()).verdict;
  EXPECT_FALSE(verdict.fit.value().adequate);
  EXPECT_TRUE(mentions(verdict.sentences, "No model fits"));

  const Matrix line = tabulate(20, 50, [](Index t, Index j) { return 0.37 * double(t * (j + 1)); });
  const Verdict straight = pca(context(), line.view()).verdict;
  EXPECT_LT(straight.random_walk.value().p_value, 0.01);
  EXPECT_TRUE(!straight.fit && mentions({straight.withheld}, "no noise"));
}

TEST_P(Judging, DoesNotTakeBfloat16ForConfinement) {
  const auto stored = [&](const Walk& walk, double step) {
    const Matrix path = path_of(walk, 50, 1600, 5, 40 * step, 0.02);
    return pca(context(), rounded(path, ElementType::bfloat16).view()).verdict;
  };
  const Verdict fine = stored({}, 2e-4);
  // Near 0.02 the spacing is 2⁻¹³.
  const double noise = 2 * 0x1p-26 / 12;
  EXPECT_NEAR(fine.random_walk.value().rounding_share / (noise / (noise + 4e-8)), 1, 0.1);
  EXPECT_GT(fine.random_walk.value().p_value, 0.05);
  EXPECT_EQ(fine.fit.value().model, "walk");
  EXPECT_EQ(stored({.alpha = 0.1}, 2e-4).fit.value().model, "confined");
  const Verdict coarse = stored({}, 3e-5);
  EXPECT_TRUE(!coarse.fit && mentions({coarse.withheld}, "RunOptions::every"));
}

TEST_P(Judging, GivesTheBandsOfExplicitFlips) {
  const Matrix path = path_of({.momentum = 0.3, .decay = 0.02}, 50, 80, 6);
  const NullBand band =
      pca(context(), path.view(), {.components = 3}).verdict.random_walk.value().eigenvalues;
  std::array<Vector, 3> samples;
  for (unsigned flip = 0; flip < 120; ++flip) {
    const Matrix signs = random_matrix(50, 1, flip + 1);
    const auto step = [&](Index t, Index j) {
      return t == 0 ? 0 : std::copysign(1.0, signs(t, 0)) * (path(t, j) - path(t - 1, j));
    };
    const Vector values = reference_pca(run_process({}, tabulate(50, 80, step))).eigenvalues;
    for (int k = 0; k < 3; ++k) samples[k].push_back(values[k]);
  }
  for (int k = 0; k < 3; ++k) {
    std::ranges::sort(samples[k]);
    const double width = samples[k][117] - samples[k][2];
    EXPECT_NEAR(band.median[k], samples[k][60], 0.12 * width);
    EXPECT_NEAR(band.high[k] - band.low[k], width, 0.35 * width);
  }
}

TEST_P(Judging, KeepsTheLeadingSpectrumUnderProjection) {
  const Matrix path = path_of({}, 12, 700, 7, 1e-40, 1e-38);
  const PcaOptions options{.components = 2, .spectrum = Spectrum::top, .project = 1000};
  const PcaResult result = pca(context(), path.view(), options);
  EXPECT_TRUE(same_spectrum(result.eigenvalues, reference_pca(path).eigenvalues,
                            4 * std::sqrt(2.0 / 1000)));
  Context small = make_context({.memory = 900'000});
  EXPECT_TRUE(
      same_spectrum(pca(small, path.view(), options).eigenvalues, result.eigenvalues, 1e-5));
}

TEST(Calibration, PValuesOfWalksAreUniform) {
  Context context({.device = "cpu", .threads = 1});
  Vector p_values;
  for (unsigned seed = 1; seed <= 300; ++seed) {
    const Matrix path = path_of({.decay = 0.05}, 24, 60, seed);
    p_values.push_back(pca(context, path.view(), {.components = 1, .seed = seed})
                           .verdict.random_walk.value()
                           .p_value);
  }
  std::ranges::sort(p_values);
  // Kolmogorov's critical value at the 1% level.
  for (std::size_t rank = 0; rank < 300; ++rank)
    ASSERT_NEAR(p_values[rank], double(rank) / 300, 1.63 / std::sqrt(300));
}

}  // namespace
}  // namespace gramscope::test
