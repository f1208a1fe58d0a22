#include <cmath>
#include <map>

#include "kernel_reference.hpp"

namespace gramscope::test {
namespace {

using Kind = Activation::Kind;

class Kernel : public DeviceTest {
 protected:
  Matrix evaluate(const Matrix& data, const Activation& sigma, const KernelOptions& options = {}) {
    Matrix out(data.rows(), data.rows() / options.batch);
    kernel(context(), data.view(), std::array{KernelOutput{sigma, out.view()}}, options);
    return out;
  }

  /// In every precision, from float32 data on the device, both symmetric and between two sets.
  void expect_kernel(const Matrix& data, const Activation& sigma, const Matrix& expected) {
    const MatrixView placed = place(data, ElementType::float32);
    for (const Precision precision : kPrecisions) {
      SCOPED_TRACE(sigma.name() + " in mode " + std::to_string(int(precision)));
      const std::array outputs{KernelOutput{sigma, blank(data.rows(), data.rows())}};
      kernel(context(), placed, outputs, {precision});
      const Matrix symmetric = fetch(outputs[0].matrix);
      EXPECT_TRUE(same_kernel(symmetric, expected, entry_bound(precision)));
      EXPECT_TRUE(near(symmetric, transposition(symmetric), 0));
      kernel(context(), placed, placed, outputs, {precision});
      EXPECT_TRUE(same_kernel(fetch(outputs[0].matrix), expected, entry_bound(precision)));
    }
  }
};
GRAMSCOPE_RUN_ON(Kernel, devices_and_simd_targets());

/// Kept from one device to the next, since it is slow.
const Matrix& integrated(const Matrix& data, const Activation& sigma) {
  static std::map<std::pair<std::string, double>, Matrix> known;
  Matrix& kernel = known[{sigma.name(), data(0, 0)}];
  if (kernel.rows() > 0) return kernel;
  kernel = Matrix(data.rows(), data.rows());
  for (Index i = 0; i < data.rows(); ++i) {
    for (Index j = 0; j <= i; ++j)
      kernel(i, j) = kernel(j, i) = integrated_kernel(sigma, data, i, j);
  }
  return kernel;
}

TEST_P(Kernel, MatchesNumericalIntegration) {
  const Matrix data = awkward_rows(random_matrix(3, 37, 1), 0.2);
  for (const Activation& sigma : all_activations())
    expect_kernel(data, sigma, integrated(data, sigma));
}

/// The paper's table in extended precision, for the smooth activations that it has.
long double tabled_kernel(Kind kind, const Matrix& data, Index i, Index j) {
  long double a = 0, b = 0, g = 0, apart = 0, together = 0;
  for (Index k = 0; k < data.cols(); ++k) {
    const long double x = data(i, k), y = data(j, k);
    a += x * x, b += y * y, g += x * y, apart += (x - y) * (x - y), together += (x + y) * (x + y);
  }
  if (kind == Kind::erf)
    return std::asin(2 * g / std::sqrt((1 + 2 * a) * (1 + 2 * b))) / std::asin(1.0L);
  if (kind == Kind::gauss) return 1 / std::sqrt(1 + a + b + (a * b - g * g));
  if (kind == Kind::rbf) return std::exp(-apart / 2);
  return (std::exp(-apart / 2) + (kind == Kind::cos ? 1 : -1) * std::exp(-together / 2)) / 2;
}

TEST_P(Kernel, KeepsItsBoundsOnRawPixels) {
  const Matrix data = pixel_rows();
  for (const Activation& sigma : all_activations()) {
    if (sigma.kind <= Kind::quadratic) {
      expect_kernel(data, sigma, integrated(data, sigma));
    } else if (sigma.kind <= Kind::rbf) {
      const auto entry = [&](Index i, Index j) {
        return double(tabled_kernel(sigma.kind, data, i, j));
      };
      expect_kernel(data, sigma, tabulate(11, 11, entry));
    } else {
      expect_kernel(data, sigma, evaluate(data, sigma, {Precision::float64}));
    }
  }
}

TEST_P(Kernel, ApproachesItsLimitsForLongAndShortRows) {
  const Matrix shapes = random_matrix(3, 9, 3);
  const auto scaled = [](const Matrix& matrix, double factor) {
    return tabulate(matrix.rows(), matrix.cols(),
                    [&](Index i, Index j) { return factor * matrix(i, j); });
  };
  for (const double scale : {1e-30, 1e30}) {
    const Matrix data = awkward_rows(shapes, scale);
    for (const Precision precision : kPrecisions) {
      const auto of = [&](const char* name) {
        return evaluate(data, Activation::parse(name), {precision});
      };
      const auto exact = [&](const char* name) {
        return evaluate(data, Activation::parse(name), {Precision::float64});
      };
      const double bound = entry_bound(precision);
      const Matrix gated = scale > 1 ? exact("relu") : scaled(exact("linear"), 0.25);
      EXPECT_TRUE(same_kernel(of("tanh"), exact(scale > 1 ? "sign" : "linear"), bound));
      EXPECT_TRUE(same_kernel(of("gelu"), gated, bound));
      EXPECT_TRUE(same_kernel(of("silu"), gated, bound));
    }
  }
}

TEST_P(Kernel, NeverGivesNan) {
  const Matrix shapes = random_matrix(18, 3, 4);
  const std::array scales{1e-320, 1e-200, 1e-40, 1e-5, 0.0, 1.0, 2e5, 1e20, 1e60};
  for (const auto& range : {std::pair<Index, Index>{0, 18}, {6, 8}}) {
    const Matrix all =
        tabulate(18, 3, [&](Index i, Index k) { return shapes(i % 3, k) * scales[i / 2]; });
    const Matrix data =
        tabulate(range.second, 3, [&](Index i, Index k) { return all(range.first + i, k); });
    for (const Activation& sigma : all_activations()) {
      for (const Precision precision : kPrecisions) {
        const Matrix result = evaluate(data, sigma, {precision});
        EXPECT_TRUE(near(result, result, 0)) << sigma.name();
      }
    }
  }
}

TEST_P(Kernel, RefusesWhatItCannotRepresent) {
  Matrix data = random_matrix(4, 3, 5);
  std::vector<float> narrow(16);
  const std::array outputs{KernelOutput{{Kind::relu}, view_of(narrow.data(), 4, 4)}};
  const auto run = [&] { kernel(context(), data.view(), outputs); };
  data(2, 1) = 1e30;
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "overflow float32", run));
  data(2, 1) = INFINITY;
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "row 2, column 1", run));
  data = random_matrix(5, 3, 5);
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "5 × 5", run));
}

TEST_P(Kernel, IsTheSameInTilesBatchesAndGroups) {
  const Matrix data = random_matrix(150, 21, 6);
  Context small = make_context({.memory = 160'000});
  for (const Index features : {0, 10}) {
    const KernelOptions options{.precision = Precision::float64, .features = features};
    const std::array<Matrix, 2> whole{evaluate(data, {Kind::relu}, options),
                                      evaluate(data, {Kind::erf}, options)};
    for (Context* context : {&small, &this->context()}) {
      for (const Index batch : {1, 2, 15}) {
        const Index size = 150 / batch;
        Matrix on_host(150, size);
        const std::array outputs{KernelOutput{{Kind::relu}, on_host.view()},
                                 KernelOutput{{Kind::erf}, blank(150, size)}};
        for (const Precision precision : {Precision::float64, Precision::mixed}) {
          kernel(*context, data.view(), outputs,
                 {.precision = precision, .features = features, .batch = batch});
          for (const int which : {0, 1}) {
            const auto entry = [&](Index i, Index j) {
              return whole[which](i, i / size * size + j);
            };
            EXPECT_TRUE(near(which == 0 ? on_host : fetch(outputs[1].matrix),
                             tabulate(150, size, entry),
                             precision == Precision::mixed ? 1e-4 : 1e-11));
          }
        }
      }
    }
    Matrix between(150, 20);
    kernel(small, data.view(), rows_of(data.view(), 0, 60),
           std::array{KernelOutput{{Kind::relu}, between.view()}},
           {.precision = Precision::float64, .features = features, .batch = 3});
    const auto entry = [&](Index i, Index j) { return whole[0](i, i / 50 * 20 + j); };
    EXPECT_TRUE(near(between, tabulate(150, 20, entry), 1e-11));
  }
}

TEST_P(Kernel, KeepsItsBoundsWithManyRows) {
  // Copies of the awkward rows fall in many blocks, on the diagonal and off it.
  const Matrix few = pixel_rows();
  const Index count = GetParam() == "cuda" ? 45 : 407;
  const Matrix data = tabulate(count, few.cols(), [&](Index i, Index k) { return few(i % 11, k); });
  for (const Activation sigma : {Activation{Kind::relu}, Activation{Kind::sign}}) {
    const Matrix& known = integrated(few, sigma);
    expect_kernel(data, sigma,
                  tabulate(count, count, [&](Index i, Index j) { return known(i % 11, j % 11); }));
  }
}

TEST_P(Kernel, FromFeaturesIsTheirGramMatrix) {
  const Matrix data = awkward_rows(random_matrix(3, 6, 7), 0.5);
  const KernelOptions options{.precision = Precision::float64, .features = 1030, .seed = 3};
  Matrix projections(11, 1030);
  random_features(context(), data.view(), {{Kind::linear}, projections.view()}, options);
  for (const Activation& sigma : all_activations()) {
    Matrix features(11, 1030);
    random_features(context(), data.view(), {sigma, features.view()}, options);
    const auto plain = [&](Index i, Index f) { return plain_activation(sigma, projections(i, f)); };
    EXPECT_TRUE(near(features, tabulate(11, 1030, plain), 1e-12)) << sigma.name();
    const Matrix sums = products(features, features);
    const Matrix means = tabulate(11, 11, [&](Index i, Index j) { return sums(i, j) / 1030; });
    EXPECT_TRUE(same_kernel(evaluate(data, sigma, options), means, 1e-12)) << sigma.name();
  }
}

TEST_P(Kernel, FromFeaturesConvergesAsOneOverRootN) {
  const Matrix data = random_matrix(16, 16, 8);
  const Matrix exact = evaluate(data, {Kind::sign});
  for (const Index features : {16, 256, 4096}) {
    const Matrix estimate = evaluate(data, {Kind::sign}, {.features = features});
    // A product of two signs has variance 1 − Φ².
    double squares = 0;
    double expected = 0;
    for (Index at = 0; at < 256; ++at) {
      squares += std::pow(estimate.data()[at] - exact.data()[at], 2);
      expected += (1 - std::pow(exact.data()[at], 2)) / static_cast<double>(features);
    }
    EXPECT_NEAR(std::sqrt(squares / expected), 1, 0.25) << features;
  }
}

}  // namespace
}  // namespace gramscope::test
