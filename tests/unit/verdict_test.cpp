#include <cmath>
#include <numeric>
#include <random>

#include "core/symmetric.hpp"
#include "support.hpp"
#include "verdict/flips.hpp"
#include "verdict/step_cosines.hpp"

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

TEST_P(Judging, TakesTheQuadraticFormsOfEachBand) {
  const ContextOptions options;
  detail::StopToken stop(options);
  detail::RandomSigns random(backend(), 101, 3);
  for (const auto& [order, flips] : {std::pair<Index, Index>{9, 1030}, {101, 40}}) {
    const Matrix square = random_matrix(order, order, 8);
    const ConstMatrixView patterns = random.patterns(flips, order);
    const Matrix signs = fetch(patterns);
    const ElementType type = detail::FormPrecision(order).type;
    for (const detail::Lags lags : {detail::Lags{1, 1}, {2, order / 3}, {order / 2, order - 1}}) {
      const auto form = [&](Index, Index flip) {
        double sum = 0;
        for (Index i = 0; i < signs.cols(); ++i) {
          for (Index lag = lags.shortest; lag <= std::min(i, lags.longest); ++lag)
            sum += signs(flip, i) * square(i, i - lag) * signs(flip, i - lag);
        }
        return sum;
      };
      const detail::LowerBand band(backend(), place(square), lags, type);
      EXPECT_TRUE(near(row_vector(band.quadratic_forms(patterns, stop)), tabulate(1, flips, form),
                       type == ElementType::float64 ? 1e-12 : 1e-4));
    }
    // A seed keeps its flips, whatever was asked for before.
    std::mt19937_64 engine(3);
    for (Index at = 0; at < signs.rows() * signs.cols(); ++at)
      ASSERT_EQ(signs.data()[at], at < order || engine() % 2 == 0 ? 1 : -1);
  }
}

/// Enough rows for a GPU to judge them, with a long pause, a repeat and a partial copy among them.
TEST_P(Judging, AgreesWithExplicitStepsBeyondWhatTheHostJudges) {
  constexpr Index kRows = 150, kDims = 400, kPause = 15;
  const Matrix start = random_matrix(1, kDims, 10), noise = path_of({}, kRows, kDims, 9);
  Matrix path = tabulate(kRows, kDims, [&](Index t, Index j) {
    t = t < 40 ? t : std::max<Index>(40, t - kPause);
    return 20 * std::pow(0.999, t) * start(0, j) + noise(t, j);
  });
  for (Index j = 0; j < kDims; ++j) {
    path(90, j) = path(10, j);
    if (j % 2 == 0) path(120, j) = path(20, j);
  }
  std::vector<Index> kept;
  for (Index t = 0; t < kRows; ++t) {
    if ((t <= 40 || t > 40 + kPause) && t != 90 && t != 120) kept.push_back(t);
  }
  const Index steps = std::ssize(kept) - 1;
  const Matrix moves = tabulate(
      steps, kDims, [&](Index i, Index j) { return path(kept[i + 1], j) - path(kept[i], j); });
  const Matrix gram = products(moves, moves);
  Vector by_lag(steps);
  for (Index i = 0; i < steps; ++i) {
    for (Index j = 0; j <= i; ++j) by_lag[i - j] += gram(i, j) / std::sqrt(gram(i, i) * gram(j, j));
  }

  const PcaOptions options{.components = 2, .precision = Precision::float64};
  const PcaResult result = pca(context(), path.view(), options);
  const RandomWalkTest& test = result.verdict.random_walk.value();
  const LongRange& whole = result.verdict.long_range.value();
  ASSERT_EQ(std::ssize(test.lag_cosines), steps - 1);
  double near_sum = by_lag[0], far_sum = 0;
  for (Index lag = 1; lag < steps; ++lag) {
    EXPECT_NEAR(test.lag_cosines[lag - 1], by_lag[lag] / double(steps - lag), 1e-9);
    (lag <= whole.memory_rows ? near_sum : far_sum) += 2 * by_lag[lag];
  }
  EXPECT_NEAR(whole.travel_ratio.value(), 1 + far_sum / near_sum, 1e-8);
  EXPECT_EQ(whole.finding, Movement::directed);

  Context cpu({.device = "cpu"});
  const PcaResult same = pca(cpu, path.view(), options);
  EXPECT_EQ(result.verdict.sentences, same.verdict.sentences);
  EXPECT_TRUE(near(result.step_cosines, same.step_cosines, 1e-9));
  const RandomWalkTest& other = same.verdict.random_walk.value();
  EXPECT_TRUE(same_spectrum(test.eigenvalues.high, other.eigenvalues.high, 1e-5));
  EXPECT_TRUE(
      near(row_vector(test.cosine_content.low), row_vector(other.cosine_content.low), 1e-4));
}

TEST_P(Judging, TakesTheShrinkingOutOfTheStepsThatShrink) {
  constexpr Index kRows = 130, kDims = 20;
  const Matrix x = path_of({.alpha = 0.01}, kRows, kDims, 11, 1, 5);
  const Matrix gram = products(x, x);
  Matrix rest(kRows - 1, kDims);
  Index shrinking = 0;
  for (Index i = 0; i < rest.rows(); ++i) {
    const double along = std::min(0.0, gram(i + 1, i) / gram(i, i) - 1);
    shrinking += along < 0 ? 1 : 0;
    for (Index j = 0; j < kDims; ++j) rest(i, j) = x(i + 1, j) - x(i, j) - along * x(i, j);
  }
  ASSERT_TRUE(shrinking > 10 && shrinking < kRows - 10);
  const Matrix expected = products(rest, rest);

  const MatrixView centred = place(gram);
  detail::centre(backend(), centred);
  const detail::Job job(context());
  detail::Trajectory trajectory{{job.backends, centred}, {}, {}, Vector(kRows), {}};
  for (Index t = 0; t < kRows; ++t) trajectory.squared_norms.push_back(gram(t, t));
  std::vector<Index> rows(kRows);
  std::iota(rows.begin(), rows.end(), 0);
  detail::StepCosines cosines(trajectory, rows);
  cosines.remove_shrinking();
  const auto cosine = [&](Index i, Index j) {
    return expected(i, j) / std::sqrt(expected(i, i) * expected(j, j));
  };
  EXPECT_TRUE(
      near(fetch(cosines.block(0, kRows - 1)), tabulate(kRows - 1, kRows - 1, cosine), 1e-9));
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
