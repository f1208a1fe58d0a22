#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "cpu/backend.hpp"
#include "support.hpp"

namespace gramscope::test {
namespace {

Matrix walk_of(const Walk& walk, Index rows, Index cols, double offset = 0, double scale = 1) {
  const Matrix x = run_process(walk, random_matrix(rows, cols, 1));
  return tabulate(rows, cols, [&](Index t, Index j) { return scale * x(t, j) + offset; });
}

/// Data that a plain float32 Gram matrix gets wrong, or that no single filter suits.
std::vector<Matrix> hard_cases(Index rows, Index cols) {
  const Matrix smooth = walk_of({.momentum = 0.9}, rows, cols, 0, 1e-2);
  const Matrix white = walk_of({.alpha = 1}, rows, cols, 50);
  const auto frozen_white_smooth = [&](Index t, Index j) {
    if (j < cols / 4) return 0.3;
    return j < cols / 2 ? white(t, j) : smooth(t, j);
  };
  return {walk_of({}, rows, cols, 1e4),
          walk_of({.momentum = 0.99}, rows, cols),
          white,
          walk_of({.alpha = 1.9}, rows, cols),
          walk_of({.drift = 30, .decay = 0.05}, rows, cols),
          walk_of({}, rows, cols, 0, 1e-60),
          walk_of({}, rows, cols, 0, 1e60),
          tabulate(rows, cols, frozen_white_smooth)};
}

/// Multiplies in bfloat16 whether or not the hardware makes that fast.
struct AlwaysBfloat16 : detail::CpuBackend {
  using CpuBackend::CpuBackend;
  detail::Traits traits() const override {
    detail::Traits traits = CpuBackend::traits();
    traits.bfloat16_products = true;
    return traits;
  }
};

/// Every eigenvalue that is counted is within the stated bound, which is within the mode's. Outside
/// `fast`, the count reaches 1e-8 of the first.
testing::AssertionResult keeps_its_promise(const Components& result, Precision precision,
                                           const Vector& exact) {
  if (!(result.error_bound <= eigenvalue_bound(precision)))
    return testing::AssertionFailure() << "the bound is " << result.error_bound;
  for (Index k = 0; k < std::ssize(result.eigenvalues); ++k) {
    const double error = std::abs(result.eigenvalues[k] / exact[k] - 1);
    const bool counted = k < result.reliable_eigenvalues;
    if (counted && !(error <= result.error_bound))
      return testing::AssertionFailure()
             << "value " << k << " is off by " << error << ", beyond " << result.error_bound;
    if (!counted && precision != Precision::fast && exact[k] >= 1e-8 * exact[0])
      return testing::AssertionFailure() << "value " << k << " is not counted";
  }
  return testing::AssertionSuccess();
}

/// A walk whose rows, columns and steps are scaled badly in ways that `random` picks.
Matrix badly_scaled(std::mt19937& random) {
  const auto uniform = [&] { return std::uniform_real_distribution<double>()(random); };
  const auto sometimes = [&](double most) {
    return random() % 3 == 0 ? std::pow(most, uniform()) : 1;
  };
  const Index rows = 49 + Index(random() % 80);
  const Index cols = rows * Index(std::pow(30, uniform())) + 1;
  const Matrix noise = random_matrix(rows + 1, cols, random());
  const double loud = sometimes(1e4), jump = sometimes(1e4), spike = sometimes(1e3),
               decay = sometimes(10), row = sometimes(1e3);
  const double drift = sometimes(30) - 1, momentum = 1 - 1 / sometimes(200),
               alpha = random() % 3 == 0 ? uniform() : 0;
  const auto loud_cols = Index(std::pow(cols, uniform()));
  const auto when = Index(random() % rows);
  const bool loud_are_white = random() % 2 == 0;
  const Matrix pushes = tabulate(rows, cols, [&](Index t, Index j) {
    const Index phase = 4 * t / rows;
    return (noise(t, j) + drift * noise(rows, j)) * std::pow(decay, -phase) *
           (t == when ? jump : 1) * (t == when / 2 && j == 7 ? spike : 1);
  });
  const Matrix x = run_process({.alpha = alpha, .momentum = momentum}, pushes);
  return tabulate(rows, cols, [&](Index t, Index j) {
    return (j >= loud_cols ? x(t, j) : loud * (loud_are_white ? noise(t, j) : x(t, j))) *
           (t == when / 3 ? row : 1);
  });
}

class Pca : public DeviceTest {
 protected:
  Context with_bfloat16(Index memory = 0) {
    Context context = make_context({.memory = memory});
    if (GetParam() == "cpu") context.engine().device = std::make_shared<AlwaysBfloat16>(2);
    return context;
  }
};
GRAMSCOPE_RUN_ON(Pca, devices());

TEST_P(Pca, KeepsEachModesBoundOnHardData) {
  // The second context has room for only a few hundred columns at a time.
  std::array contexts{with_bfloat16(), with_bfloat16(600'000)};
  int number = 0;
  for (const Matrix& data : hard_cases(60, 1500)) {
    const ReferencePca expected = reference_pca(data);
    for (Context& context : contexts) {
      for (const Precision precision : kPrecisions) {
        SCOPED_TRACE(testing::Message() << "case " << number << ", mode " << int(precision));
        const PcaResult result =
            pca(context, data.view(), {.components = 2, .precision = precision});
        ASSERT_EQ(result.eigenvalues.size(), 59U);
        EXPECT_TRUE(
            same_spectrum(result.eigenvalues, expected.eigenvalues, eigenvalue_bound(precision)));
        EXPECT_TRUE(keeps_its_promise(result, result.run.precision, expected.eigenvalues));
        EXPECT_GE(result.eigenvalues.back(), 0);
      }
    }
    ++number;
  }
}

/// Compares the stretches of `data` that begin at `firsts`.
Comparison compare_stretches(Context& context, const Matrix& data, std::vector<Index> firsts,
                             Precision precision) {
  firsts.push_back(data.rows());
  std::vector<std::unique_ptr<Source>> owned;
  std::vector<const Source*> runs;
  for (std::size_t run = 0; run + 1 < firsts.size(); ++run) {
    std::vector<std::vector<NamedArray>> rows;
    for (Index row = firsts[run]; row < firsts[run + 1]; ++row)
      rows.push_back({{"weights", {data.cols()}, &data(row, 0), ElementType::float64}});
    runs.push_back(owned.emplace_back(open_state_dicts(rows)).get());
  }
  return compare(context, runs, {.components = 1, .precision = precision, .verdict = false});
}

TEST_P(Pca, ComparesRunsFromOneStartInOnePass) {
  const Matrix walk = walk_of({}, 75, 1500);
  const Matrix data =
      tabulate(75, 1500, [&](Index t, Index j) { return walk(t, j) - walk(t / 25 * 25, j) + 3; });
  const Comparison result = compare_stretches(context(), data, {0, 25, 50}, Precision::mixed);
  EXPECT_TRUE(keeps_its_promise(result, Precision::mixed, reference_pca(data).eigenvalues));
  EXPECT_EQ(result.reliable_eigenvalues, 72);
  EXPECT_FALSE(mentions(result.run.notes, "again in float64"));
}

TEST_P(Pca, StatesATrueBoundForBadlyScaledRuns) {
  std::array contexts{with_bfloat16(), with_bfloat16(2'500'000)};
  std::mt19937 random(17);
  for (int turn = 0; turn < (GetParam() == "cpu" ? 40 : 3); ++turn) {
    const Matrix data = badly_scaled(random);
    const Vector exact = reference_pca(data).eigenvalues;
    for (const Precision precision : kPrecisions) {
      const Comparison result =
          compare_stretches(contexts[turn % 2], data, {0, 9, data.rows() / 2}, precision);
      EXPECT_TRUE(keeps_its_promise(result, result.run.precision, exact))
          << "turn " << turn << ", mode " << int(precision);
    }
  }
}

TEST_P(Pca, StatesATrueBoundForBadlyScaledData) {
  std::array contexts{with_bfloat16(), with_bfloat16(1'500'000)};
  std::mt19937 random(15);
  Index repeated = 0;
  const int turns = GetParam() == "cpu" ? 120 : 6;
  for (int turn = 0; turn < turns; ++turn) {
    const Matrix data = badly_scaled(random);
    const Vector exact = reference_pca(data).eigenvalues;
    for (const Precision precision : kPrecisions) {
      const PcaResult result = pca(contexts[turn % 2], data.view(),
                                   {.components = 1, .precision = precision, .verdict = false});
      EXPECT_TRUE(keeps_its_promise(result, result.run.precision, exact))
          << "turn " << turn << ", mode " << int(precision);
      const bool again = mentions(result.run.notes, "again in float64");
      EXPECT_TRUE(!again || result.run.precision == Precision::mixed);
      repeated += again ? 1 : 0;
    }
  }
  // Both ways are taken.
  if (GetParam() == "cpu") {
    EXPECT_TRUE(repeated > 20 && repeated < turns - 10) << repeated;
  }
}

/// Rows of a Hadamard matrix or their running sums, times `size`, with each column repeated.
Matrix equal_entries(Index order, Index repeats, double size, bool summed) {
  const Matrix signs = tabulate(order - 1, order * repeats, [&](Index t, Index j) {
    return std::popcount(std::uint64_t((t + 1) & (j / repeats))) % 2 == 0 ? size : -size;
  });
  return summed ? run_process({}, signs) : signs;
}

TEST_P(Pca, StatesATrueBoundForEntriesOfEqualSize) {
  Context context = with_bfloat16();
  const Index order = GetParam() == "cpu" ? 128 : 64;
  for (const Index repeats : {4, 64}) {
    for (const bool summed : {false, true}) {
      const Vector unit = reference_pca(equal_entries(order, 1, 1, summed)).eigenvalues;
      for (const double size : {0.001, 0.37}) {
        const Matrix data = equal_entries(order, repeats, size, summed);
        Vector exact = unit;
        for (double& value : exact) value *= size * size * double(repeats);
        for (const Precision precision : kPrecisions) {
          SCOPED_TRACE(testing::Message()
                       << repeats << " × " << size << ", mode " << int(precision));
          const PcaResult alone = pca(context, data.view(),
                                      {.components = 1, .precision = precision, .verdict = false});
          EXPECT_TRUE(keeps_its_promise(alone, alone.run.precision, exact));
          const Comparison joint = compare_stretches(context, data, {0, 30}, precision);
          EXPECT_TRUE(keeps_its_promise(joint, joint.run.precision, exact));
        }
      }
    }
  }
}

TEST_P(Pca, TheAccumulatorStatesATrueBound) {
  Context context = with_bfloat16();
  std::mt19937 random(3);
  for (int turn = 0; turn < (GetParam() == "cpu" ? 12 : 2); ++turn) {
    const Matrix data = turn == 0 ? equal_entries(64, 16, 0.001, true) : badly_scaled(random);
    const Vector exact = reference_pca(data).eigenvalues;
    for (const Precision precision : kPrecisions) {
      GramAccumulator sum(context, data.rows(), {precision});
      sum.add(cols_of(data.view(), 0, 40));
      sum.add(cols_of(data.view(), 40, data.cols() - 40));
      Matrix gram(data.rows(), data.rows());
      const GramError error = sum.finish(gram.view());
      const Vector found = eigenpairs(context, gram.view(), {});
      for (std::size_t k = 0; k < exact.size(); ++k)
        ASSERT_NEAR(found[k], exact[k], error.relative * found[k] + error.absolute) << turn;
      EXPECT_LT(error.relative + error.absolute / exact[0],
                precision == Precision::fast ? 1 : 1e-9);
    }
  }
}

TEST_P(Pca, SumsAPlainWalkOnlyOnce) {
  for (const Walk& walk : {Walk{}, Walk{.alpha = 0.1}, Walk{.alpha = 1}, Walk{.drift = 0.3}}) {
    const PcaResult result = pca(context(), walk_of(walk, 100, 1000).view(), {.verdict = false});
    EXPECT_FALSE(mentions(result.run.notes, "again"));
    EXPECT_EQ(result.reliable_eigenvalues, 99);
  }
}

TEST_P(Pca, StatesATrueBoundForSimulations) {
  Context context = with_bfloat16();
  for (const Walk& walk : {Walk{.steps = 100, .dims = 100}, Walk{.steps = 100, .dims = 160},
                           Walk{.steps = 60, .dims = 4000, .momentum = 0.99},
                           Walk{.steps = 60, .dims = 900, .drift = 30, .decay = 0.2},
                           Walk{.steps = 60, .dims = 900, .noise = {NoiseLaw::student_t, 2.1}},
                           Walk{.steps = 100,
                                .dims = 2000,
                                .curvatures = {Curvatures::Law::log_uniform, 1e-6, 1.99}}}) {
    const Vector exact = reference_pca(trajectory_of(context, walk)).eigenvalues;
    for (const Precision precision : kPrecisions) {
      const SimulationResult result = simulate(context, walk, {.precision = precision});
      EXPECT_TRUE(keeps_its_promise(result, result.run.precision, exact))
          << walk.dims << ", mode " << int(precision);
    }
  }
}

TEST_P(Pca, MatchesARealTrainingRun) {
  const auto trajectory = real_data("mnist_sgd_trajectory.npy");
  const auto eigenvalues = real_data("mnist_sgd_eigenvalues.npy");
  if (!trajectory || !eigenvalues) GTEST_SKIP() << "the MNIST training run is absent";
  const Matrix expected = read_matrix(*open_matrix(*eigenvalues));
  Context context = with_bfloat16();
  for (const Precision precision : kPrecisions) {
    const PcaResult result = pca(context, *open_matrix(*trajectory), {.precision = precision});
    ASSERT_EQ(result.eigenvalues.size(), 149U);
    for (Index k = 0; k < 149; ++k) {
      EXPECT_NEAR(result.eigenvalues[k] / expected(k, 0), 1, eigenvalue_bound(precision)) << k;
    }
    EXPECT_TRUE(
        keeps_its_promise(result, result.run.precision, {expected.data(), expected.data() + 149}));
  }
}

TEST_P(Pca, GivesScoresAndSharesOnEitherSide) {
  Context context = make_context({.memory = 1'000'000});
  for (const auto& [rows, cols] :
       {std::pair<Index, Index>{2, 1}, {2, 9}, {30, 30}, {31, 30}, {40, 700}, {2001, 25}}) {
    const Matrix data = walk_of({.alpha = 0.02}, rows, cols, 7);
    const ReferencePca expected = reference_pca(data);
    const double total = std::reduce(expected.eigenvalues.begin(), expected.eigenvalues.end());
    for (const ConstMatrixView view : {data.view(), ConstMatrixView(place(data))}) {
      const PcaResult result =
          pca(context, view, {.components = 4, .precision = Precision::float64});
      ASSERT_EQ(result.eigenvalues.size(), expected.eigenvalues.size());
      ASSERT_EQ(result.scores.cols(), std::min<Index>(4, expected.scores.cols()));
      EXPECT_TRUE(same_spectrum(result.eigenvalues, expected.eigenvalues, 1e-7));
      EXPECT_TRUE(same_scores(result.scores, expected.scores, 1e-9));
      EXPECT_NEAR(result.total_variance / total, 1, 1e-12);
      EXPECT_NEAR(result.explained_variance_ratio[0], expected.eigenvalues[0] / total, 1e-12);
    }
  }
}

TEST_P(Pca, TakesMatricesOf16Bits) {
  for (const ElementType type : {ElementType::bfloat16, ElementType::float16}) {
    const Matrix data = rounded(walk_of({}, 20, 300), type);
    const PcaResult result = pca(context(), place(data, type));
    EXPECT_TRUE(same_spectrum(result.eigenvalues, reference_pca(data).eigenvalues, 1e-4));
  }
}

TEST_P(Pca, FindsTheTopComponentsIteratively) {
  const Matrix rank_two = products(random_matrix(200, 2, 2), random_matrix(260, 2, 3));
  for (const Matrix& data :
       {walk_of({}, 200, 260), walk_of({.alpha = 1}, 200, 260), rank_two, walk_of({}, 400, 150)}) {
    const ReferencePca expected = reference_pca(data);
    const PcaResult result = pca(context(), data.view(), {4, Spectrum::top, Precision::float64});
    ASSERT_EQ(result.eigenvalues.size(), 4U);
    EXPECT_TRUE(same_spectrum(result.eigenvalues, expected.eigenvalues, 1e-6));
    const auto first_two = [&](Index i, Index k) { return result.scores(i, k); };
    EXPECT_TRUE(same_scores(tabulate(data.rows(), 2, first_two), expected.scores, 1e-6));
    const double total = std::reduce(expected.eigenvalues.begin(), expected.eigenvalues.end());
    EXPECT_NEAR(result.explained_variance_ratio[0], expected.eigenvalues[0] / total, 1e-9);
  }
}

TEST_P(Pca, CountsOnlyEigenvaluesAboveRounding) {
  Context context = with_bfloat16();
  const Matrix directions = random_matrix(900, 3, 4);
  for (const Matrix& paths : {random_matrix(80, 3, 5), walk_of({.momentum = 0.5}, 80, 3)}) {
    for (const Precision precision : kPrecisions) {
      const PcaResult result =
          pca(context, products(paths, directions).view(), {.precision = precision});
      // Three directions do not let the rounding to bfloat16 average out.
      const bool coarse = result.run.precision == Precision::fast;
      EXPECT_TRUE(coarse ? result.reliable_eigenvalues <= 3 : result.reliable_eigenvalues == 3);
      EXPECT_TRUE(mentions(result.run.warnings,
                           coarse ? "bfloat16 products are too coarse" : "first 3 of 79"));
    }
  }
}

TEST_P(Pca, GivesZeroVarianceForConstantData) {
  for (const auto& [rows, cols] : {std::pair<Index, Index>{150, 170}, {50, 3}}) {
    const Matrix data = tabulate(rows, cols, [](Index, Index j) { return 0.1 * double(j + 1); });
    for (const Spectrum spectrum : {Spectrum::full, Spectrum::top}) {
      const PcaResult result = pca(context(), data.view(), {.components = 2, .spectrum = spectrum});
      EXPECT_EQ(result.total_variance, 0);
      EXPECT_EQ(result.reliable_eigenvalues, 0);
      EXPECT_EQ(result.explained_variance_ratio, Vector(2, 0.0));
      EXPECT_EQ(result.cosine_content, Vector(2, 0.0));
      EXPECT_TRUE(near(result.scores, Matrix(rows, 2), 0));
      EXPECT_TRUE(mentions(result.run.warnings, "constant"));
    }
  }
}

TEST_P(Pca, NamesTheFirstValueThatIsNotFinite) {
  Context context = make_context({.memory = 200'000});
  Matrix wide = random_matrix(20, 3000, 6);
  wide(15, 3) = NAN;
  wide(4, 2900) = -HUGE_VAL;
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "infinity in the matrix: row 4, column 2900",
                    [&] { pca(context, wide.view()); }));
  Matrix tall = random_matrix(1100, 9, 7);
  tall(1099, 2) = NAN;
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "NaN in the matrix: row 1099, column 2",
                    [&] { pca(context, tall.view(), {.components = 1}); }));
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "overflow",
                    [&] { pca(context, walk_of({}, 5, 9, 0, 1e200).view()); }));
}

TEST_P(Pca, RefusesWhatItCannotDo) {
  const Matrix data = random_matrix(300, 400, 8);
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "two rows",
                    [&] { pca(context(), rows_of(data.view(), 0, 1)); }));
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "one column",
                    [&] { pca(context(), cols_of(data.view(), 0, 0)); }));
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "components",
                    [&] { pca(context(), data.view(), {.components = 0}); }));
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "stride",
                    [&] { pca(context(), view_of(data.data(), 4, 9, 5)); }));
  Context small = make_context({.memory = 1 << 20});
  EXPECT_TRUE(fails(ErrorKind::too_large, "needs 2.1 MiB", [&] { pca(small, data.view()); }));
}

TEST_P(Pca, StopsWhenAskedAndWorksAfterwards) {
  const Matrix data = random_matrix(20, 3000, 9);
  bool stop = true;
  Context context = make_context({.memory = 200'000, .progress = [&](const Progress& now) {
                                    return !stop || now.fraction < 0.3;
                                  }});
  EXPECT_TRUE(fails(ErrorKind::interrupted, "interrupted", [&] { pca(context, data.view()); }));
  stop = false;
  EXPECT_TRUE(
      same_spectrum(pca(context, data.view()).eigenvalues, reference_pca(data).eigenvalues, 1e-4));
}

struct FaultyBackend : detail::CpuBackend {
  enum Fault : std::uint8_t { kProduct, kValue, kVector };
  explicit FaultyBackend(Fault planted) : CpuBackend(1), fault(planted) {}

  void product(ConstMatrixView a, ConstMatrixView b, detail::ProductOptions form,
               MatrixView out) override {
    const Index cols = a.cols - (fault == kProduct ? 1 : 0);
    CpuBackend::product(cols_of(a, 0, cols), cols_of(b, 0, cols), form, out);
  }
  Vector eigh(ConstMatrixView symmetric, MatrixView vectors,
              const detail::ProgressCallback& poll) override {
    Vector values = CpuBackend::eigh(symmetric, vectors, poll);
    if (fault == kValue) values[15] *= 1.001;
    if (fault == kVector) vectors.row<double>(2)[3] += 1e-6;
    return values;
  }
  Fault fault;
};

TEST(SelfCheck, CatchesAFaultyBackend) {
  const Matrix data = walk_of({}, 30, 300);
  for (const auto& [fault, words] : {std::pair{FaultyBackend::kProduct, "trace"},
                                     {FaultyBackend::kValue, "sum of the eigenvalues"},
                                     {FaultyBackend::kVector, "eigenpair 3"}}) {
    Context context({.device = "cpu"});
    context.engine().device = std::make_shared<FaultyBackend>(fault);
    EXPECT_TRUE(fails(ErrorKind::failed, words, [&] { pca(context, data.view()); }));
    EXPECT_TRUE(fails(ErrorKind::failed, words, [&] { simulate(context, {30, 300}); }));
  }
}

}  // namespace
}  // namespace gramscope::test
