// Walks whose dimensions differ, other laws of noise, starts, and Wishart draws.
#include <cmath>
#include <numbers>
#include <numeric>

#include "support.hpp"

namespace gramscope::test {
namespace {

Vector spaced(Index count, double low, double high) {
  Vector values(count);
  for (Index j = 0; j < count; ++j)
    values[j] = low * std::pow(high / low, (double(j) + 0.5) / double(count));
  return values;
}

/// Each row is the noise of that step.
Matrix noise_of(Context& context, const Walk& walk) {
  return trajectory_of(
      context,
      {.steps = walk.steps, .dims = walk.dims, .alpha = 1, .seed = walk.seed, .noise = walk.noise});
}

Motion motion_of(const Matrix& x) {
  Motion motion;
  Vector sum(x.cols());
  for (Index t = 0; t < x.rows(); ++t) {
    double step = 0, distance = 0, average = 0;
    for (Index j = 0; j < x.cols(); ++j) {
      if (t > 0) step = std::hypot(step, x(t, j) - x(t - 1, j));
      distance = std::hypot(distance, x(t, j));
      average = std::hypot(average, (sum[j] += x(t, j)) / double(t + 1));
    }
    if (t > 0) motion.step_lengths.push_back(step);
    motion.origin_distances.push_back(distance);
    motion.average_distances.push_back(average);
  }
  return motion;
}

void expect_same_motion(const Motion& actual, const Motion& expected, double tolerance) {
  EXPECT_TRUE(same_spectrum(actual.step_lengths, expected.step_lengths, tolerance));
  EXPECT_TRUE(same_spectrum(actual.origin_distances, expected.origin_distances, tolerance));
  EXPECT_TRUE(same_spectrum(actual.average_distances, expected.average_distances, tolerance));
}

std::vector<Walk> uneven_processes(Index steps, Index dims) {
  const Matrix root = random_matrix(dims, dims, 5);
  return {{.steps = steps, .dims = dims, .alpha = 0.1, .momentum = 0.5, .drift = 0.2, .start = 7},
          {.steps = steps, .dims = dims, .decay = 0.02, .noise = {NoiseLaw::student_t, 3}},
          {.steps = steps,
           .dims = dims,
           .momentum = 0.8,
           .noise = {.law = NoiseLaw::sign, .variances = spaced(dims, 1, 50)}},
          {.steps = steps,
           .dims = dims,
           .drift = 0.1,
           .curvatures = {.values = spaced(dims, 1e-3, 1.5)},
           .start = 3},
          {.steps = steps,
           .dims = dims,
           .noise = {.covariance = products(root, root)},
           .curvatures = {.values = spaced(dims, 0.01, 0.5)}},
          {.steps = steps,
           .dims = dims,
           .noise = {.law = NoiseLaw::uniform, .random_covariance = true}}};
}

using Laws = DeviceTest;
GRAMSCOPE_RUN_ON(Laws, devices_and_simd_targets());

TEST_P(Laws, HaveTheirDistributionsAndIndependentSteps) {
  constexpr Index kDims = 5000;
  const auto student4 = [](double z) {
    const double t = z * std::numbers::sqrt2;
    return 0.5 + t * (t * t + 6) / (2 * std::pow(t * t + 4, 1.5));
  };
  Context reference({.device = "cpu"});
  for (const auto& [law, cdf] : std::vector<std::pair<NoiseLaw, std::function<double(double)>>>{
           {NoiseLaw::uniform,
            [](double z) { return std::clamp(0.5 + z / std::sqrt(12), 0.0, 1.0); }},
           {NoiseLaw::sign, [](double z) { return (double(z > -1) + double(z > 1)) / 2; }},
           {NoiseLaw::student_t, student4}}) {
    const Walk walk{.steps = 8, .dims = kDims, .seed = 3, .noise = {law, 4}};
    const Matrix noise = noise_of(context(), walk);
    EXPECT_TRUE(near(noise, noise_of(reference, walk), 1e-5));
    const std::span values(noise.data(), 8 * kDims);
    for (const double z : {-3.0, -1.001, -0.999, -0.3, 0.0, 0.6, 0.999, 1.001, 1.7, 4.0}) {
      const double below = double(std::ranges::count_if(
                               values, [&](double x) { return x * std::sqrt(kDims) <= z; })) /
                           8 / kDims;
      EXPECT_NEAR(below, cdf(z), 4 * std::sqrt(cdf(z) * (1 - cdf(z)) / 8 / kDims)) << z;
    }
    // Steps that shared a radius would be large together.
    double both = 0;
    for (Index at = 0; at < 4 * kDims; ++at) {
      const Index t = at / kDims * 2;
      both += double(std::min(std::abs(noise(t, at % kDims)), std::abs(noise(t + 1, at % kDims))) *
                         std::sqrt(kDims) >
                     1.5) /
              4 / kDims;
    }
    EXPECT_NEAR(both, std::pow(2 * cdf(-1.5), 2), 0.003);
  }
}

using Processes = DeviceTest;
GRAMSCOPE_RUN_ON(Processes, devices());

TEST_P(Processes, FollowTheRecurrence) {
  for (const auto& [steps, dims] : {std::pair<Index, Index>{70, 90}, {300, 6}}) {
    for (const Walk& walk : uneven_processes(steps, dims)) {
      const Matrix expected = run_process(walk, noise_of(context(), walk));
      EXPECT_TRUE(near(trajectory_of(context(), walk), expected, 1e-10));
      const MatrixView on_device = blank(steps, dims);
      generate_trajectory(context(), walk, on_device);
      EXPECT_TRUE(near(fetch(on_device), expected, 1e-10));
    }
  }
}

TEST_P(Processes, HaveTheGivenCovarianceWithUnitTrace) {
  const Matrix full = tabulate(3, 3, [](Index i, Index j) {
    return std::array{4.0, -2.0, 1.0, -2.0, 3.0, 0.0, 1.0, 0.0, 1.0}[3 * i + j];
  });
  const auto covariance = [&](const Noise& noise) {
    const Matrix columns =
        transposition(noise_of(context(), {.steps = 20'000, .dims = 3, .noise = noise}));
    const Matrix sums = products(columns, columns);
    return tabulate(3, 3, [&](Index i, Index j) { return 8 * sums(i, j) / 20'000; });
  };
  EXPECT_TRUE(near(covariance({.covariance = full}), full, 0.15));
  EXPECT_TRUE(near(covariance({.variances = {40, 30, 10}}),
                   tabulate(3, 3, [&](Index i, Index j) { return i == j ? full(i, j) : 0; }),
                   0.15));
  const Matrix random = covariance({.random_covariance = true});
  EXPECT_NEAR(random(0, 0) + random(1, 1) + random(2, 2), 8, 0.3);
  EXPECT_GT(std::abs(random(0, 1)) + std::abs(random(0, 2)) + std::abs(random(1, 2)), 0.5);
}

TEST_P(Processes, HaveThePcaAndMotionOfTheirTrajectories) {
  for (const auto& [steps, dims] : {std::pair<Index, Index>{14, 150}, {90, 6}}) {
    for (const Walk& walk : uneven_processes(steps, dims)) {
      const Matrix x = trajectory_of(context(), walk);
      Context small = make_context(
          {.memory =
               walk.noise.random_covariance || walk.noise.covariance.rows() > 0 ? 0 : 80'000});
      for (const Precision precision : kPrecisions) {
        const SimulationResult result = simulate(small, walk, {2, Spectrum::full, precision});
        EXPECT_TRUE(same_spectrum(result.eigenvalues, reference_pca(x).eigenvalues,
                                  eigenvalue_bound(precision)));
        expect_same_motion(result.motion, motion_of(x), eigenvalue_bound(precision));
      }
    }
  }
}

TEST_P(Processes, KeepTheirSpectrumWhenOnlyTheFirstStepsMatter) {
  const Walk walk{.steps = 30, .dims = 40, .decay = 30};
  const Matrix noise = noise_of(context(), walk);
  const SimulationResult result =
      simulate(context(), walk, {1, Spectrum::full, Precision::float64});
  EXPECT_NEAR(result.eigenvalues[0] / (products(noise, noise)(1, 1) * std::exp(-60) * 29 / 30), 1,
              1e-9);
}

TEST_P(Processes, HaveStepsThatMomentumCorrelates) {
  const Vector cosines =
      simulate(context(), {.steps = 300, .dims = 600, .momentum = 0.7}, {1}).lag_cosines;
  ASSERT_EQ(cosines.size(), 200);
  for (const int lag : {1, 2, 5, 200}) EXPECT_NEAR(cosines[lag - 1], std::pow(0.7, lag), 0.02);
}

TEST_P(Processes, StartOnTheCriticalSphere) {
  for (const Walk& walk : {Walk{.steps = 30, .dims = 4000, .alpha = 0.01, .start_on_sphere = true},
                           Walk{.steps = 30,
                                .dims = 4000,
                                .curvatures = {Curvatures::Law::log_uniform, 1e-3, 1},
                                .start_on_sphere = true}}) {
    double square = 0;
    for (const double alpha : walk.alpha > 0 ? Vector(4000, 0.01) : spaced(4000, 1e-3, 1))
      square += 1 / (alpha * (2 - alpha)) / 4000;
    const SimulationResult result = simulate(context(), walk, {1});
    EXPECT_NEAR(result.prediction.critical_radius.value_or(0) / std::sqrt(square), 1, 1e-5);
    EXPECT_TRUE(same_spectrum(result.motion.origin_distances, Vector(30, std::sqrt(square)), 0.03));
    EXPECT_TRUE(same_spectrum(result.prediction.motion.origin_distances,
                              Vector(30, std::sqrt(square)), 1e-5));
  }
}

TEST_P(Processes, AreRefusedWithTheReason) {
  const auto wishart = [](Walk walk) { return walk.method = Method::wishart, walk; };
  for (const auto& refusal : std::vector<std::pair<Walk, std::string>>{
           {wishart({9, 8}), "more steps than dimensions"},
           {wishart({.steps = 2, .dims = 2, .noise = {NoiseLaw::sign}}), "not Gaussian"},
           {wishart({.steps = 2, .dims = 2, .noise = {.variances = {1, 2}}}), "not isotropic"},
           {wishart({.steps = 2, .dims = 2, .curvatures = {.values = {1, 0}}}),
            "differ in curvature"},
           {{.steps = 2, .dims = 2, .noise = {NoiseLaw::student_t, 2}}, "degrees of freedom"},
           {{.steps = 2, .dims = 2, .noise = {.variances = {1, NAN}}}, "dimension 1"},
           {{.steps = 2, .dims = 2, .noise = {.variances = {0, 0}}}, "all zero"},
           {{.steps = 2, .dims = 3, .noise = {.variances = {1, 2}}},
            "2 variances for 3 dimensions"},
           {{.steps = 2, .dims = 2, .noise = {.covariance = Matrix(2, 3)}}, "must be 2 × 2"},
           {{.steps = 2, .dims = 2, .curvatures = {.values = {1, 2.5}}}, "curvature 2.5 diverges"},
           {{.steps = 2, .dims = 2, .curvatures = {Curvatures::Law::log_uniform, 0, 1}}, "above 0"},
           {{.steps = 2, .dims = 2, .alpha = 1, .curvatures = {.values = {1, 1}}}, "only one"},
           {{.steps = 2, .dims = 2, .start_on_sphere = true}, "never settles"}}) {
    EXPECT_TRUE(fails(ErrorKind::invalid_input, refusal.second,
                      [&] { simulate(context(), refusal.first); }));
  }
}

TEST_P(Processes, AreDrawnAlikeAsWishartMatricesOnEveryBackend) {
  Context reference({.device = "cpu"});
  const Walk walk{.steps = 40,
                  .dims = 175'000'000'000,
                  .alpha = 0.05,
                  .drift = 0.1,
                  .start = 2,
                  .method = Method::wishart};
  const SimulationResult result = simulate(context(), walk, {39});
  EXPECT_TRUE(same_spectrum(result.eigenvalues, simulate(reference, walk, {1}).eigenvalues, 1e-9));
  EXPECT_TRUE(same_spectrum(result.eigenvalues, result.prediction.eigenvalues, 3e-5));
  EXPECT_FALSE(same_spectrum(result.eigenvalues, result.prediction.eigenvalues, 1e-6));
  expect_same_motion(result.motion, result.prediction.motion, 3e-5);
}

TEST_P(Processes, OfRegressionDecayAsPredicted) {
  for (const double rate : {0.0, 0.02}) {
    const RegressionResult result = train_regression(context(), {60, 400, 24, rate}, {2});
    const double used = rate > 0 ? rate : 24.0 / 425;
    EXPECT_NEAR(result.predicted_decay, -std::log(1 - 2 * used + used * used * 425 / 24) / 2,
                1e-12);
    EXPECT_NEAR(result.decay, result.predicted_decay, 0.004);
    EXPECT_EQ(result.decayed_walk.walk.decay, result.decay);
  }
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "diverges",
                    [&] { train_regression(context(), {60, 400, 24, 0.12}); }));
}

/// The two-sample Kolmogorov–Smirnov statistic of samples of equal size.
double largest_gap(const Vector& one, const Vector& other) {
  double gap = 0;
  for (const double at : one) {
    const auto below = [at](double value) { return value <= at; };
    gap = std::max(gap, std::abs(double(std::ranges::count_if(one, below) -
                                        std::ranges::count_if(other, below))));
  }
  return gap / double(one.size());
}

TEST(Calibration, OfWishartDrawsAgainstDirectOnes) {
  constexpr Index kDraws = 1500;
  Context context({.device = "cpu", .threads = 1});
  for (Walk walk :
       {Walk{5, 5}, Walk{6, 9, 1},
        Walk{.steps = 6, .dims = 7, .alpha = 0.3, .momentum = 0.4, .drift = 1.5, .start = 1}}) {
    std::array<std::array<Vector, 5>, 2> samples;
    for (walk.repeat = 0; walk.repeat < kDraws; ++walk.repeat) {
      for (const int side : {0, 1}) {
        walk.method = side == 0 ? Method::direct : Method::wishart;
        const SimulationResult result = simulate(context, walk, {1});
        const std::array values{result.eigenvalues[0], result.eigenvalues[2],
                                result.eigenvalues.back(), result.cosine_content[0],
                                result.motion.origin_distances.back()};
        for (std::size_t at = 0; at < values.size(); ++at) samples[side][at].push_back(values[at]);
      }
    }
    // The level is 0.1% for each.
    for (std::size_t at = 0; at < 5; ++at)
      EXPECT_LT(largest_gap(samples[0][at], samples[1][at]), 1.95 * std::sqrt(2.0 / kDraws)) << at;
  }
}

TEST(Calibration, OfTheBand) {
  Context context({.device = "cpu", .threads = 1});
  Walk walk{20, 60, 1};
  const NullBand band = simulate(context, walk, {.band_draws = 999}).band;
  double inside = 0;
  for (walk.repeat = 0; walk.repeat < 400; ++walk.repeat) {
    const Vector values = simulate(context, walk, {1}).eigenvalues;
    for (Index k = 0; k < 19; ++k)
      inside += double(values[k] >= band.low[k] && values[k] <= band.high[k]) / 19 / 400;
  }
  EXPECT_NEAR(inside, 0.95, 0.02);
}

/// Each dimension becomes a block of orthonormal noise that is also orthogonal to drift and start.
Matrix ideal_mixture(const Walk& walk) {
  const Index block = walk.steps + 1;
  const Vector variances =
      walk.noise.variances.empty() ? Vector(walk.dims, 1) : walk.noise.variances;
  const double total = std::reduce(variances.begin(), variances.end());
  Walk wide = walk;
  wide.curvatures.values.clear();
  for (const double alpha : walk.curvatures.values)
    wide.curvatures.values.insert(wide.curvatures.values.end(), block, alpha);
  return run_process(wide, tabulate(walk.steps, walk.dims * block, [&](Index t, Index j) {
                       return std::sqrt(2 * variances[j / block] / total / double(block)) *
                              std::cos(std::numbers::pi * double(t + 1) *
                                       (double(j % block) + 0.5) / double(block));
                     }));
}

TEST(Prediction, AveragesOverCurvatures) {
  for (const Walk& walk :
       {Walk{.steps = 140, .dims = 5, .curvatures = {.values = {0, 1e-3, 0.1, 1, 2}}},
        Walk{.steps = 20,
             .dims = 300,
             .drift = 0.3,
             .decay = 0.01,
             .curvatures = {.values = spaced(300, 0.01, 1.9)},
             .start = 4},
        Walk{.steps = 20,
             .dims = 300,
             .momentum = 0.9,
             .noise = {.variances = spaced(300, 30, 1)},
             .curvatures = {.values = spaced(300, 0.03, 0.6)},
             .start = 1}}) {
    const Matrix x = ideal_mixture(walk);
    const ReferencePca expected = reference_pca(x);
    const Prediction prediction = predict(walk, 3);
    EXPECT_TRUE(same_spectrum(prediction.eigenvalues,
                              {expected.eigenvalues.begin(), expected.eigenvalues.begin() + 3},
                              1e-4));
    EXPECT_TRUE(same_scores(prediction.scores, expected.scores, 1e-3));
    expect_same_motion(prediction.motion, motion_of(x), 1e-4);
  }
}

TEST(Prediction, IntegratesALawOverBillionsOfDimensions) {
  const Prediction prediction = predict(
      {.steps = 50, .dims = 175'000'000'000, .curvatures = {Curvatures::Law::uniform, 0.01, 1}}, 1);
  EXPECT_NEAR(std::pow(prediction.critical_radius.value_or(0), 2), std::log(1.99 / 0.01) / 2 / 0.99,
              1e-4);
}

TEST(Prediction, HasTheClosedFormsOfDistanceAndAverage) {
  const double phi = 0.97;
  const double square = 1 / (1 - phi * phi);
  const Motion from_origin = predict({.steps = 200, .dims = 1, .alpha = 0.03}, 1).motion;
  const Motion from_sphere =
      predict({.steps = 200, .dims = 1, .alpha = 0.03, .start_on_sphere = true}, 1).motion;
  for (const int m : {1, 2, 30, 200}) {
    double sum = m;
    for (int k = 1; k < m; ++k) sum += 2 * (m - k) * std::pow(phi, k);
    EXPECT_NEAR(from_origin.origin_distances[m - 1], std::sqrt(square * (1 - std::pow(phi, 2 * m))),
                1e-12);
    EXPECT_NEAR(from_sphere.average_distances[m - 1], std::sqrt(square * sum) / m, 1e-12);
  }
}

TEST(Prediction, HasTheReturnProbability) {
  const auto logarithm = [](Index dims, double radius) {
    return log_return_probability({2, dims, 1}, radius).value_or(NAN);
  };
  for (const double radius : {1e-3, 0.5, 1.0, 3.0, 20.0}) {
    EXPECT_NEAR(logarithm(1, radius), std::log(std::erf(radius / std::numbers::sqrt2)), 1e-12);
    EXPECT_NEAR(logarithm(2, radius), std::log(-std::expm1(-radius * radius)), 1e-12);
  }
  // For 400 dimensions it is the chance of a Poisson count of 200 or more.
  double tail = 0;
  for (int k = 200; k < 400; ++k) tail += std::exp(k * std::log(50) - 50 - std::lgamma(k + 1));
  EXPECT_NEAR(logarithm(400, 0.5), std::log(tail), 1e-9);
  EXPECT_NEAR(logarithm(175'000'000'000, 1), std::log(0.5), 1e-5);
  EXPECT_FALSE(log_return_probability({2, 10}, 1));
}

}  // namespace
}  // namespace gramscope::test
