// Each job takes the product that suits it and the card, and keeps its mode's bound with it.
#include <cmath>
#include <numbers>

#include "core/symmetric.hpp"
#include "support.hpp"
#include "walk/noise_gram.hpp"

namespace gramscope::test {
namespace {

class Products : public DeviceTest {
 protected:
  bool is_emulated() { return mentions({context().device()}, "emulator"); }
  bool has_tensor_cores() { return backend().traits().tensor_cores; }
  std::string for_data() { return backend().traits().full_rate_float64 ? "float64" : "float32"; }
  std::string for_noise() { return has_tensor_cores() ? "float16" : for_data(); }
  std::string for_kernels() { return has_tensor_cores() ? "split float16" : "float32"; }

  /// By an SVD of the trajectory that the CPU draws.
  static Vector true_spectrum(const Walk& walk) {
    Context cpu({.device = "cpu"});
    return reference_pca(trajectory_of(cpu, walk)).eigenvalues;
  }
};
GRAMSCOPE_RUN_ON(Products, devices());

/// The worst error of every `step`-th row of a ReLU kernel, relative to √(Φᵢᵢ Φⱼⱼ).
double relu_error(const Matrix& data, const KernelResult& result, Index step) {
  const auto dot = [&](Index i, Index j) {
    double sum = 0;
    for (Index k = 0; k < data.cols(); ++k) sum += data(i, k) * data(j, k);
    return sum;
  };
  const KernelResult on_host = to_host(result);
  Vector norms(data.rows());
  for (Index i = 0; i < data.rows(); ++i) norms[i] = std::sqrt(dot(i, i));
  double worst = 0;
  for (Index i = 0; i < data.rows(); i += step) {
    for (Index j = 0; j < data.rows(); ++j) {
      const double lengths = norms[i] * norms[j];
      const double c = std::clamp(dot(i, j) / lengths, -1.0, 1.0);
      const double expected = (c * std::acos(-c) + std::sqrt(1 - c * c)) / std::numbers::pi;
      const double error =
          std::abs(2 * on_host.kernels[0].matrix.row<float>(i)[j] / lengths - expected);
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
  }
  return worst;
}

TEST_P(Products, OfNoiseKeepTheBoundForEveryProcess) {
  // At the smallest size that takes float16.
  for (Walk walk :
       {Walk{}, Walk{.alpha = 1}, Walk{.momentum = 0.95}, Walk{.drift = 3, .decay = 0.05},
        Walk{.alpha = 0.1, .noise = {NoiseLaw::uniform}, .start = 5}}) {
    walk.steps = 64;
    walk.dims = 3136;
    const SimulationResult result = simulate(context(), walk);
    EXPECT_EQ(result.run.product, for_noise());
    EXPECT_TRUE(same_spectrum(result.eigenvalues, true_spectrum(walk), 1e-4));
    EXPECT_EQ(result.reliable_eigenvalues, 63);
  }
}

TEST_P(Products, OfFewColumnsOrHeavyTailsAreWider) {
  for (const Walk& walk :
       {Walk{.steps = 20, .dims = 200},
        Walk{.steps = 20, .dims = 5000, .noise = {NoiseLaw::student_t, 2.001}}}) {
    const SimulationResult result = simulate(context(), walk);
    EXPECT_EQ(result.run.product, for_data());
    EXPECT_TRUE(same_spectrum(result.eigenvalues,
                              reference_pca(trajectory_of(context(), walk)).eigenvalues, 1e-4));
  }
  EXPECT_EQ(pca(context(), random_matrix(60, 600, 1).view()).run.product, for_data());
  EXPECT_EQ(pca(context(), random_matrix(20, 200, 1).view()).run.product, "float64");
  EXPECT_EQ(simulate(context(), {.steps = 20, .dims = 5000}, {.precision = Precision::float64})
                .run.product,
            "float64");
}

TEST_P(Products, OfNoiseOweTheirAccuracyToTheExactDiagonal) {
  if (!has_tensor_cores()) GTEST_SKIP() << "only tensor cores truncate";
  const Walk walk{.steps = 32, .dims = 65'536};
  const Vector expected = true_spectrum(walk);
  EXPECT_TRUE(same_spectrum(simulate(context(), walk).eigenvalues, expected, 1e-5));
  // A GPU's library may cut so small a product into shorter sums, which truncate less.
  if (!is_emulated()) return;

  const ElementType half = ElementType::float16;
  const Array panel =
      Array::panel(backend(), backend().noise_panel_rows(walk.steps, half), walk.dims, half);
  Array gram = Array::zeros(backend(), walk.steps, walk.steps);
  const Array moments = Array::zeros(backend(), 2, walk.steps);
  backend().add_noise_gram(detail::noise_of(walk), walk.dims, panel, gram, moments);
  const detail::WalkGram as_multiplied =
      detail::filter_noise(backend(), walk, {std::move(gram), fetch(moments), half});
  Vector values = eigenpairs(context(), as_multiplied.centred.matrix, {});
  values.pop_back();
  EXPECT_FALSE(same_spectrum(values, expected, 3e-5));
}

TEST_P(Products, OfASweepFollowEachSetting) {
  const std::array walks{Walk{.steps = 12, .dims = 4000},
                         Walk{.steps = 12, .dims = 300, .alpha = 0.2},
                         Walk{.steps = 9, .dims = 4000, .drift = 1}};
  for (const std::size_t count : {1, 3}) {
    const SweepResult result = sweep(context(), std::span(walks).first(count), 3);
    EXPECT_EQ(result.run.product, count == 1 || for_noise() == for_data()
                                      ? for_noise()
                                      : for_noise() + " and " + for_data());
    for (const Ensemble& ensemble : result.ensembles) {
      Walk last = ensemble.walk;
      last.repeat = 2;
      const double* values = &ensemble.eigenvalues(2, 0);
      EXPECT_TRUE(same_spectrum({values, values + last.steps - 1}, true_spectrum(last), 1e-4));
    }
  }
}

TEST_P(Products, OfKernelsKeepTheBoundWhereEverySumIsPositive) {
  if (!has_tensor_cores()) GTEST_SKIP() << "only tensor cores truncate";
  for (const Index cols : {784, 16'384}) {
    const Matrix noise = random_matrix(12, cols, 2);
    // An offset; one loud column before faint ones; equal entries; and two values.
    for (const auto& entry : std::vector<std::function<double(Index, Index)>>{
             [&](Index i, Index k) { return noise(i, k) + 3; },
             [&](Index i, Index k) { return k == 0 ? 100 : std::abs(noise(i, k)); },
             [&](Index i, Index k) { return k == 0 ? 5.0 * static_cast<double>(i) : 1; },
             [&](Index i, Index k) { return noise(i, k) > -1; }}) {
      const Matrix data = tabulate(12, cols, entry);
      const KernelResult result =
          kernel(context(), data.view(), nullptr, {{Activation::Kind::relu}});
      EXPECT_EQ(result.run.product, "split float16");
      EXPECT_LT(relu_error(data, result, 1), 3e-6) << cols;
    }
  }
}

TEST_P(Products, OfKernelsAreWiderForLongRowsAndFeatures) {
  const Matrix data = random_matrix(3, 16'385, 3);
  const KernelResult result = kernel(context(), data.view(), nullptr, {{Activation::Kind::relu}});
  EXPECT_EQ(result.run.product, "float32");
  EXPECT_LT(relu_error(data, result, 1), 1e-5);
  EXPECT_EQ(
      kernel(context(), random_matrix(3, 9, 3).view(), nullptr, {{}}, {.features = 8}).run.product,
      "float32");
}

TEST_P(Products, OfMnistKeepTheBoundsOfKernelsAndClusters) {
  const auto images = real_data("t10k-images-idx3-ubyte.gz");
  const auto labels = real_data("t10k-labels-idx1-ubyte.gz");
  if (!images || !labels) GTEST_SKIP() << "MNIST is absent";
  const Matrix all = read_matrix(*open_matrix(*images));
  // The emulator would take minutes for all of it.
  const bool is_gpu = GetParam() == "cuda" && !is_emulated();
  const Index rows = is_gpu ? all.rows() : 600;
  const Matrix data = tabulate(rows, all.cols(), [&](Index i, Index k) { return all(i, k); });
  const KernelResult result =
      kernel(context(), data.view(), nullptr, {{Activation::Kind::relu}}, {.keep_on_device = true});
  EXPECT_EQ(result.run.product, for_kernels());
  EXPECT_EQ(result.kernels[0].matrix.space, backend().space());
  EXPECT_LT(relu_error(data, result, rows / 10 - 1), 1e-5);

  ClusterOptions options{
      .activation = Activation{Activation::Kind::relu}, .components = 1, .classes = {"6", "8"}};
  options.labels = read_labels(*labels, all.rows()).values;
  options.labels.resize(rows);
  const ClusterResult clusters = cluster(context(), data.view(), options);
  EXPECT_EQ(clusters.run.product, for_kernels());
  Context cpu({.device = "cpu"});
  options.precision = Precision::float64;
  const ClusterResult exact = cluster(cpu, data.view(), options);
  EXPECT_TRUE(same_spectrum({clusters.eigenvalues.begin(), clusters.eigenvalues.begin() + 10},
                            exact.eigenvalues, 1e-5));
  EXPECT_EQ(clusters.labels, exact.labels);
}

}  // namespace
}  // namespace gramscope::test
