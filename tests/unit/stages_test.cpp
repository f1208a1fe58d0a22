#include <cmath>

#include "support.hpp"

namespace gramscope::test {
namespace {

class Stages : public DeviceTest {};
GRAMSCOPE_RUN_ON(Stages, devices());

TEST_P(Stages, NoiseAndScanMakeTheWalk) {
  const Walk walk{.steps = 37, .dims = 100, .alpha = 0.1, .momentum = 0.5, .seed = 3, .repeat = 2};
  const Matrix expected = trajectory_of(context(), walk);
  Matrix on_host(37, 100);
  for (const MatrixView matrix :
       {blank(37, 100), blank(37, 100, ElementType::float32), on_host.view()}) {
    fill_noise(context(), matrix.block(0, 0, 37, 41), {.seed = 3, .repeat = 2});
    fill_noise(context(), matrix.block(0, 41, 8, 59), {.seed = 3, .repeat = 2, .first_col = 41});
    fill_noise(context(), matrix.block(8, 41, 29, 59),
               {.seed = 3, .repeat = 2, .first_row = 8, .first_col = 41});
    scan(context(), matrix, {.alpha = 0.1, .momentum = 0.5});
    const Matrix actual = matrix.data == on_host.data() ? on_host : fetch(matrix);
    EXPECT_TRUE(near(tabulate(37, 100, [&](Index i, Index j) { return actual(i, j) / 10; }),
                     expected, 1e-6));
  }
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "multiple of 4",
                    [&] { fill_noise(context(), on_host.view(), {.first_row = 2}); }));
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "diverges",
                    [&] { scan(context(), on_host.view(), {.alpha = 3}); }));
}

TEST_P(Stages, PanelsOfAnyTypeAndPlaceSumToTheGramMatrix) {
  const Matrix data = rounded(random_matrix(12, 300, 1), ElementType::bfloat16);
  const auto columns = [&](Index first, Index count) {
    return tabulate(12, count, [&](Index i, Index j) { return data(i, first + j); });
  };
  const Matrix centred = tabulate(12, 300, [&](Index i, Index j) {
    double value = data(i, j);
    for (Index row = 0; row < 12; ++row) value -= data(row, j) / 12;
    return value;
  });
  for (const bool centre : {false, true}) {
    for (const auto& [precision, tolerance] :
         {std::pair{Precision::float64, 1e-10}, {Precision::mixed, 1e-3}}) {
      GramAccumulator sum(context(), 12, {precision, centre});
      Matrix bad = columns(0, 5);
      bad(3, 2) = NAN;
      sum.add(data.view());
      EXPECT_TRUE(fails(ErrorKind::invalid_input, "row 3, column 2", [&] { sum.add(place(bad)); }));
      for (int round = 0; round < 2; ++round) {
        sum.add(place(columns(0, 1)));
        sum.add(place(columns(1, 99), ElementType::bfloat16));
        sum.add(place(columns(100, 150), ElementType::float32));
        sum.add(columns(250, 50).view());
        const MatrixView gram = blank(12, 12);
        sum.finish(gram);
        EXPECT_TRUE(near(fetch(gram), centre ? products(centred, centred) : products(data, data),
                         tolerance));
      }
      EXPECT_TRUE(
          fails(ErrorKind::invalid_input, "12 rows", [&] { sum.add(Matrix(3, 3).view()); }));
    }
  }
}

TEST_P(Stages, TheMapOfAGramMatrixIsTheKernel) {
  Matrix data = random_matrix(20, 4, 2);
  for (Index col = 0; col < 4; ++col) data(5, col) = 0;
  Matrix gram = products(data, data);
  gram(2, 7) = NAN;
  for (const char* name :
       {"linear", "relu", "sign", "quadratic:1,2,3", "rbf", "gauss", "erf", "gelu"}) {
    Matrix expected(20, 20);
    const std::array outputs{KernelOutput{Activation::parse(name), expected.view()}};
    kernel(context(), data.view(), outputs, {.precision = Precision::float64});
    const MatrixView out = blank(20, 20);
    kernel_map(context(), place(gram), {outputs[0].activation, out});
    EXPECT_TRUE(near(fetch(out), expected, 1e-9)) << name;
  }
  gram(1, 1) = -1;
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "negative",
                    [&] { kernel_map(context(), gram.view(), {{}, blank(20, 20)}); }));
}

TEST_P(Stages, EigenpairsOfTheBrownianCovariance) {
  constexpr Index kOrder = 300;
  const Matrix lower = tabulate(
      kOrder, kOrder, [](Index i, Index j) { return j <= i ? static_cast<double>(j + 1) : NAN; });
  const auto angle = [](Index k) {
    return M_PI * static_cast<double>(2 * k + 1) / (2 * kOrder + 1);
  };
  for (const Spectrum spectrum : {Spectrum::full, Spectrum::top}) {
    const MatrixView vectors = blank(3, kOrder, ElementType::float32);
    const Vector values = eigenpairs(context(), place(lower), vectors, spectrum);
    Vector expected(spectrum == Spectrum::full ? kOrder : 3);
    for (Index k = 0; k < std::ssize(expected); ++k)
      expected[k] = std::pow(2 * std::sin(angle(k) / 2), -2);
    EXPECT_TRUE(same_spectrum(values, expected, 1e-9));
    const Matrix actual = fetch(vectors);
    EXPECT_TRUE(near(actual,
                     tabulate(3, kOrder,
                              [&](Index k, Index t) {
                                return std::copysign(2 / std::sqrt(2 * kOrder + 1), actual(k, 0)) *
                                       std::sin(angle(k) * static_cast<double>(t + 1));
                              }),
                     1e-6));
  }
  EXPECT_EQ(eigenpairs(context(), lower.view(), {}).size(), kOrder);
}

class Sketch : public DeviceTest {};
GRAMSCOPE_RUN_ON(Sketch, devices_and_simd_targets());

TEST_P(Sketch, PutsEachParameterInOneBucketWhateverTheTypeAndTheCuts) {
  constexpr Index kWidth = 2150, kCount = 40'000;
  const Matrix values =
      rounded(rounded(random_matrix(1, kCount, 5), ElementType::bfloat16), ElementType::float16);
  Matrix expected(1, kWidth);
  for (Index at = 0; at < kCount; ++at) {
    const detail::SketchBlock block(7, at / kWidth, kWidth);
    const Index bucket = (at + block.rotation) % kWidth;
    expected(0, bucket) += block.sign_bit(bucket) != 0 ? -values(0, at) : values(0, at);
  }
  for (std::size_t turn = 0; turn < kStoredTypes.size(); ++turn) {
    std::vector<detail::Parameters> tensors;
    for (const auto& [first, end] :
         {std::pair<Index, Index>{0, 1}, {1, 160}, {160, 170}, {170, 9000}, {9000, kCount}}) {
      const ElementType type = kStoredTypes.at((turn + tensors.size()) % kStoredTypes.size());
      tensors.push_back({cols_of(place(values, type), first, end - first), first});
    }
    const MatrixView sums = place(Matrix(1, kWidth));
    // The first call has a gap, as where some tensors lie on the host.
    backend().add_sketch(std::array{tensors[0], tensors[1], tensors[4]}, 7, sums);
    backend().add_sketch(std::array{tensors[2], tensors[3]}, 7, sums);
    EXPECT_TRUE(near(fetch(sums), expected, 1e-10));
  }
}

TEST(SketchLaw, KeepsTheLengthOfRegularVectors) {
  constexpr Index kWidth = 2000;
  Context context({.device = "cpu"});
  for (const Index period : {Index{1}, Index{2}, kWidth}) {
    const Matrix values =
        tabulate(1, 200 * kWidth, [&](Index, Index at) { return at % period == 0; });
    double mean = 0;
    for (std::uint64_t seed = 0; seed < 40; ++seed) {
      Matrix sums(1, kWidth);
      context.engine().host->add_sketch(std::array{detail::Parameters{values.view()}}, seed,
                                        sums.view());
      const double ratio =
          products(sums, sums)(0, 0) * static_cast<double>(period) / (200 * kWidth);
      // The deviation is √(2/width) = 0.032.
      EXPECT_NEAR(ratio, 1, 0.15);
      mean += ratio / 40;
    }
    EXPECT_NEAR(mean, 1, 0.02);
  }
}

TEST_P(Stages, ARecordingIsTheSameFromAnyPlace) {
  const TemporaryFolder folder;
  const Matrix steps = random_matrix(4, 500, 9);
  const MatrixView placed = place(steps);
  Context cpu({.device = "cpu"});
  for (const bool split : {false, true}) {
    const auto parameters = [&](Index row) {
      const ConstMatrixView first = split ? ConstMatrixView(placed) : steps.view();
      return std::array{first.block(row, 0, 1, 300), steps.view().block(row, 300, 1, 200)};
    };
    Recorder recorder(split ? context() : cpu, folder / (split ? "a" : "b"), parameters(0),
                      {.width = 64});
    for (Index row = 1; row < 4; ++row) recorder.record(parameters(row), 10 * row);
  }
  const auto recording = open_run({folder / "a"}, {.range = "10:"});
  EXPECT_EQ(recording->steps(), (std::vector<Index>{10, 20, 30}));
  EXPECT_TRUE(
      near(read_matrix(*open_matrix(folder / "a")), read_matrix(*open_matrix(folder / "b")), 1e-5));
}

}  // namespace
}  // namespace gramscope::test
