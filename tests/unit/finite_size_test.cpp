// Spectra and accuracies at finite sizes, against closed forms and the means of many draws.
#include <cmath>
#include <numbers>

#include "core/finite_spectrum.hpp"
#include "support.hpp"

namespace gramscope::test {
namespace {

TEST(FiniteSize, OfWhiteNoiseHasTheQuantilesOfMarchenkoAndPastur) {
  constexpr Index kOrder = 600;
  for (const double samples : {150.0, 600.0, 2400.0}) {
    const Vector values = detail::finite_spectrum(Vector(kOrder, 1.0), samples, kOrder);
    // With x = 1 + c + 2√c cos θ, the law has (2n/π) sin²θ/x eigenvalues in each unit of θ.
    // Real matrices have ¼ more at each edge, and 1/2π fewer in each unit.
    const double c = kOrder / samples;
    constexpr int kSteps = 200'000;
    Vector expected;
    double above = 0;
    for (int step = 0; step < kSteps; ++step) {
      const double angle = std::numbers::pi * (step + 0.5) / kSteps;
      const double x = 1 + c + 2 * std::sqrt(c) * std::cos(angle);
      above += 2.0 * kOrder / kSteps * std::pow(std::sin(angle), 2) / x;
      const double count = above + 0.25 - angle / (2 * std::numbers::pi);
      if (count > double(expected.size()) + 0.5) expected.push_back(x);
    }
    EXPECT_EQ(std::ranges::count(values, 0), kOrder - std::ssize(expected));
    // Next to 0, a mean is no quantile.
    expected.resize(expected.size() - (c == 1 ? 12 : 0));
    const Vector compared(values.begin(), values.begin() + std::ssize(expected));
    EXPECT_TRUE(same_spectrum(compared, expected, 1e-2)) << samples;
  }
}

TEST(FiniteSize, OfASquareMatrixEndsInTheMeansOfEdelmansLaws) {
  constexpr double kOrder = 400;
  const auto least = [](double samples) {
    return detail::finite_spectrum(Vector(400, 1.0), samples, 400).back() * samples * kOrder;
  };
  // n times the least eigenvalue of XXᵀ exceeds x with probability exp(−x/2 − √x), and with one
  // more sample exp(−x/2).
  const double square =
      2 - std::sqrt(2 * std::numbers::pi * std::numbers::e) * std::erfc(std::sqrt(0.5));
  EXPECT_NEAR(least(kOrder) / square, 1, 0.03);
  EXPECT_NEAR(least(kOrder + 1) / 2, 1, 0.03);
}

TEST(FiniteSize, MovesASpikeAndLeavesAnExactSpectrumAlone) {
  Vector spiked(500, 1.0);
  spiked[0] = 5;
  EXPECT_NEAR(detail::finite_spectrum(spiked, 1000, 1).at(0), 5 + 0.5 * 5 / 4, 0.01);
  Vector steep(700);
  for (std::size_t k = 0; k < steep.size(); ++k) steep[k] = 1e40 * std::exp(-double(k) / 50);
  EXPECT_TRUE(same_spectrum(detail::finite_spectrum(steep, 1e15, 700), steep, 2e-3));
  EXPECT_EQ(detail::finite_spectrum({0, 0}, 10, 2), Vector(2));
}

class FiniteFeatures : public DeviceTest {};
GRAMSCOPE_RUN_ON(FiniteFeatures, devices());

/// Rows whose variance falls from one column to the next, as in real data.
Matrix fading_rows() {
  const Matrix noise = random_matrix(40, 120, 1);
  return tabulate(40, 120, [&](Index i, Index j) { return noise(i, j) / std::sqrt(j + 3); });
}

TEST_P(FiniteFeatures, GiveThePredictedSpectrum) {
  const Matrix data = fading_rows();
  const Activation relu{Activation::Kind::relu};
  Context cpu({.device = "cpu", .threads = 1});
  const auto spectrum = [&](Index features, std::uint64_t seed) {
    return cluster(cpu, data.view(), {.activation = relu, .features = features, .seed = seed})
        .eigenvalues;
  };
  const FiniteSpectrum finite =
      kernel(context(), data.view(), nullptr, {{Activation::Kind::abs}, relu},
             {.features = 160, .normalize = true, .finite_spectrum = true})
          .finite_spectra.at(1);
  EXPECT_TRUE(same_spectrum(finite.exact_eigenvalues, spectrum(0, 0), 1e-4));
  const ClusterResult clustered = cluster(
      context(), data.view(), {.activation = relu, .features = 160, .finite_spectrum = true});
  EXPECT_TRUE(
      same_spectrum(clustered.finite_spectrum.value().eigenvalues, finite.eigenvalues, 1e-3));

  constexpr int kDraws = 150;
  Vector mean(39), squared_errors(10);
  for (int seed = 0; seed < kDraws; ++seed) {
    const Vector few = spectrum(160, seed);
    const Vector enough = spectrum(finite.features_within_10_percent, seed);
    for (Index k = 0; k < 39; ++k) mean[k] += few[k] / kDraws;
    for (Index k = 0; k < 10; ++k)
      squared_errors[k] += std::pow(enough[k] / finite.exact_eigenvalues[k] - 1, 2) / kDraws;
  }
  EXPECT_TRUE(same_spectrum(finite.eigenvalues, mean, 0.03));
  EXPECT_FALSE(same_spectrum(finite.exact_eigenvalues, mean, 0.2));
  EXPECT_NEAR(std::sqrt(std::ranges::max(squared_errors)), 0.09, 0.03);
  EXPECT_GE(finite.features_within_1_percent, 20'000);
}

TEST_P(FiniteFeatures, NeedFeaturesOfOneSetAndMemory) {
  const Matrix data = random_matrix(300, 4, 2);
  const auto run = [&](Context& context, Index features, Index batch) {
    return kernel(context, data.view(), nullptr, {Activation{}},
                  {.features = features, .batch = batch, .finite_spectrum = true});
  };
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "random features", [&] { run(context(), 0, 1); }));
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "one set", [&] { run(context(), 4, 2); }));
  Context small = make_context({.memory = 600'000});
  const KernelResult result = run(small, 4, 1);
  EXPECT_TRUE(result.finite_spectra.empty());
  EXPECT_TRUE(mentions(result.run.warnings, "predicting the spectrum"));
}

TEST(ExpectedAccuracy, IsThatOfManyDraws) {
  constexpr int kDraws = 8;
  Context cpu({.device = "cpu"});
  for (const Index first : {200, 100}) {
    Spike predicted;
    double eigenvalue = 0, alignment = 0, accuracy = 0, estimate = 0;
    for (std::uint64_t seed = 0; seed < kDraws; ++seed) {
      const MixtureSample sample =
          draw_mixture(cpu, {200, {{first, {4}, 2}, {400 - first, {0, 4}, 2}}, seed});
      predicted = sample.spike.value();
      const ReferencePca pca = reference_pca(sample.data);
      double along = 0, agreeing = 0;
      for (Index row = 0; row < 400; ++row) {
        if (row < first) along += pca.scores(row, 0);
        agreeing += double((pca.scores(row, 0) > 0) == (row < first)) / 400;
      }
      eigenvalue += pca.eigenvalues[0] / kDraws;
      alignment +=
          along * along * 400 / double(first * (400 - first)) / pca.eigenvalues[0] / kDraws;
      accuracy += std::max(agreeing, 1 - agreeing) / kDraws;
      const Spike estimated = cluster(cpu, sample.data.view(), {}).spike.value();
      EXPECT_TRUE(estimated.white_noise);
      estimate += estimated.alignment / kDraws;
    }
    EXPECT_NEAR(eigenvalue / predicted.eigenvalue, 1, 0.04);
    EXPECT_NEAR(alignment, predicted.alignment, 0.03);
    EXPECT_NEAR(estimate, predicted.alignment, 0.03);
    EXPECT_NEAR(accuracy, predicted.accuracy, 0.015);
  }
}

TEST(ExpectedAccuracy, KnowsWhereItDoesNotApply) {
  Context cpu({.device = "cpu"});
  const MixtureSample faint = draw_mixture(cpu, {300, {{150, {0.5}}, {150, {-0.5}}}});
  EXPECT_EQ(faint.spike.value().accuracy, 0.5);
  EXPECT_EQ(cluster(cpu, faint.data.view(), {}).spike.value().accuracy, 0.5);
  EXPECT_FALSE(cluster(cpu, faint.data.view(), {2, {{Activation::Kind::abs}}}).spike);
  EXPECT_FALSE(draw_mixture(cpu, {9, {{5, {1}}, {5, {}, 2}}}).spike);
  const MixtureSample coloured = draw_mixture(cpu, {100, {{.rows = 300, .toeplitz = 0.8}}});
  EXPECT_FALSE(cluster(cpu, coloured.data.view(), {2, Activation{}}).spike.value().white_noise);
}

}  // namespace
}  // namespace gramscope::test
