// Each primitive of the seam against plain loops, at awkward sizes and strides.
#include <cmath>
#include <random>

#include "core/eigenpairs.hpp"
#include "core/symmetric.hpp"
#include "features/tiles.hpp"
#include "support.hpp"

namespace gramscope::test {
namespace {

using detail::Transpose;

constexpr std::array<std::pair<Index, Index>, 5> kShapes{
    {{1, 1}, {2, 33}, {67, 5}, {7, 1301}, {530, 35}}};

Matrix lower_triangle(const Matrix& square) {
  return tabulate(square.rows(), square.cols(),
                  [&](Index i, Index j) { return j <= i ? square(i, j) : 0; });
}

using Primitive = DeviceTest;
GRAMSCOPE_RUN_ON(Primitive, devices_and_simd_targets());

TEST_P(Primitive, ConvertsCombinesAndZeroes) {
  const Matrix values = random_matrix(9, 301, 1);
  for (const ElementType from : kStoredTypes) {
    for (const ElementType to : kStoredTypes) {
      const MatrixView out = blank(9, 301, to);
      backend().axpby(1, place(values, from), 0, out);
      EXPECT_TRUE(near(fetch(out), rounded(rounded(values, from), to), 0));
      backend().zero(out);
      EXPECT_TRUE(near(fetch(out), Matrix(9, 301), 0));
    }
  }
  const Matrix other = random_matrix(9, 301, 2);
  const MatrixView out = place(other);
  backend().axpby(2, place(values), -3, out);
  const auto expected = [&](Index i, Index j) { return 2 * values(i, j) - 3 * other(i, j); };
  EXPECT_TRUE(near(fetch(out), tabulate(9, 301, expected), 1e-14));
}

TEST_P(Primitive, Transposes) {
  std::vector shapes(kShapes.begin(), kShapes.end());
  shapes.emplace_back(1109, 83);
  for (const auto& [rows, cols] : shapes) {
    for (const ElementType type : {ElementType::float64, ElementType::float32}) {
      const Matrix values = rounded(random_matrix(rows, cols, 3), type);
      const MatrixView out = blank(cols, rows, type);
      backend().transpose(place(values, type), out);
      EXPECT_TRUE(near(fetch(out), transposition(values), 0));
    }
  }
}

TEST_P(Primitive, SymmetrizesFromTheLowerTriangle) {
  for (const Index n : {1, 32, 75}) {
    const Matrix values = random_matrix(n, n, 4);
    const Matrix terms = random_matrix(2, n, 5);
    const MatrixView square = place(values);
    const MatrixView placed = place(terms);
    backend().symmetrize(square, placed.row<double>(0), placed.row<double>(1));
    const auto expected = [&](Index i, Index j) {
      return values(std::max(i, j), std::min(i, j)) * terms(0, i) * terms(0, j) + terms(1, i) +
             terms(1, j);
    };
    EXPECT_TRUE(near(fetch(square), tabulate(n, n, expected), 1e-13));
  }
}

TEST_P(Primitive, Scans) {
  for (const auto& [rows, cols] : kShapes) {
    for (const Walk& walk : {Walk{}, Walk{.alpha = 0.3}, Walk{.alpha = 0.01, .momentum = 0.9}}) {
      const Matrix pushes = random_matrix(rows, cols, 6);
      const MatrixView matrix = place(pushes);
      backend().scan({walk.alpha, walk.momentum}, matrix);
      EXPECT_TRUE(near(fetch(matrix), run_process(walk, pushes), 1e-11));
    }
  }
}

TEST_P(Primitive, TakesColumnMomentsAndWhitens) {
  for (const auto& shape : kShapes) {
    const auto [rows, cols] = shape;
    const Matrix x = rounded(random_matrix(rows, cols, 7), ElementType::float32);
    Matrix expected(3, cols);
    for (Index j = 0; j < cols; ++j) {
      for (Index t = 0; t < rows; ++t) expected(0, j) += x(t, j) / static_cast<double>(rows);
      for (Index t = 0; t < rows; ++t) expected(1, j) += std::pow(x(t, j) - expected(0, j), 2);
      for (Index t = 1; t < rows; ++t) expected(2, j) += std::pow(x(t, j) - x(t - 1, j), 2);
    }
    Matrix steps(detail::kStepMoments, rows);
    for (Index at = 0; at < rows * cols; ++at)
      steps(detail::kSquaredNorm, at / cols) += std::pow(x.data()[at], 2);
    for (Index t = 1; t < rows; ++t) {
      for (Index j = 0; j < cols; ++j) steps(0, t) += std::pow(x(t, j) - x(t - 1, j), 2);
    }
    // With these the filter is exact in float64, so there is one right way to round it.
    const Matrix centres = rounded(expected, ElementType::bfloat16);
    const Matrix filtered = tabulate(rows, cols, [&](Index t, Index j) {
      return 4 * (x(t, j) - centres(0, j) - (t > 0 ? 0.75 * (x(t - 1, j) - centres(0, j)) : 0));
    });
    for (const ElementType type : {ElementType::float64, ElementType::float32}) {
      const MatrixView moments = blank(detail::kColumnMoments, cols);
      backend().column_moments(place(x, type), moments);
      EXPECT_TRUE(near(fetch(rows_of(moments, 0, 3)), expected, 1e-10));
      const MatrixView means = place(centres);
      for (const ElementType product : kTypes) {
        const MatrixView sums = place(Matrix(detail::kStepMoments, rows));
        for (const detail::StepMoments& wanted :
             {detail::StepMoments{}, {moments.row<double>(detail::kRounding), sums}}) {
          const MatrixView out = blank(rows, cols, product);
          backend().whiten(place(x, type), means.row<double>(0), {0.75, 4}, out, wanted);
          EXPECT_TRUE(near(fetch(out), rounded(filtered, product), 1e-13));
        }
        EXPECT_TRUE(near(fetch(sums), steps, 1e-5));
      }
    }
  }
}

TEST_P(Primitive, MeasuresTheRoundingOfStoredValues) {
  // Three columns between 4 and 8: frozen, and moving with the 8 digits of bfloat16 and the 11 of
  // float16.
  const Matrix x = tabulate(70, 3, [](Index t, Index j) {
    return j == 0 ? 5 : 4 + double(t % 3) * (j == 1 ? 9 * 0x1p-5 : 9 * 0x1p-8);
  });
  const MatrixView moments = blank(detail::kColumnMoments, 3);
  const MatrixView sums = place(Matrix(detail::kStepMoments, 70));
  backend().column_moments(place(x, ElementType::float32), moments);
  backend().whiten(place(x), moments.row<double>(detail::kMean), {}, blank(70, 3),
                   {moments.row<double>(detail::kRounding), sums});
  EXPECT_TRUE(
      near(fetch(rows_of(sums, 1, 1)), row_vector(Vector(70, (0x1p-10 + 0x1p-16) / 12)), 1e-18));
}

TEST_P(Primitive, Sums) {
  for (const auto& [rows, cols] : kShapes) {
    const Matrix values = rounded(random_matrix(rows, cols, 8), ElementType::bfloat16);
    const Matrix start = random_matrix(2, rows, 9);
    Matrix expected = start;
    double total = 0;
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < cols; ++j) {
        expected(0, i) += values(i, j);
        expected(1, i) += values(i, j) * values(i, j);
        total += values(i, j);
      }
    }
    EXPECT_NEAR(backend().sum(place(values)), total, 1e-10);
    for (const ElementType type : kTypes) {
      const MatrixView moments = place(start);
      backend().add_row_moments(place(values, type), moments);
      EXPECT_TRUE(near(fetch(moments), expected, 1e-10));
    }
  }
}

/// Small integers multiply and add exactly in every type, so any slip in an index shows.
Matrix small_integers(Index rows, Index cols, unsigned seed) {
  const Matrix values = random_matrix(rows, cols, seed);
  return tabulate(rows, cols, [&](Index i, Index j) { return std::round(3 * values(i, j)); });
}

TEST_P(Primitive, MultipliesRows) {
  for (const auto& [rows, cols] : {std::pair<Index, Index>{1, 1},
                                   {13, 4501},
                                   {101, 2100},
                                   {211, 1101},
                                   {301, 45},
                                   {1030, 3}}) {
    const Matrix a = small_integers(rows, cols, 10);
    const Matrix b = small_integers(rows / 2 + 2, cols, 11);
    const Matrix cross = products(a, b);
    const Matrix gram = products(a, a);
    const Matrix twice = tabulate(rows, rows, [&](Index i, Index j) { return 2 * gram(i, j); });
    for (const ElementType type : kTypes) {
      if (type == ElementType::bfloat16 && GetParam() == "cuda" &&
          !backend().traits().bfloat16_products) {
        continue;
      }
      const MatrixView placed = place(a, type);
      const MatrixView out = blank(rows, b.rows());
      backend().product(placed, place(b, type), {}, out);
      EXPECT_TRUE(near(fetch(out), cross, 0));
      const MatrixView square = blank(rows, rows);
      backend().product(placed, placed, {.lower = true}, square);
      backend().product(placed, placed, {.lower = true, .accumulate = true}, square);
      EXPECT_TRUE(near(lower_triangle(fetch(square)), lower_triangle(twice), 0));
    }
  }
}

TEST_P(Primitive, SumsTheGramMatrixOfTheNoiseThatItWouldWrite) {
  struct Case {
    Index rows, cols;
    detail::NoiseBlock block;
  };
  // Two of them carry into the high word of a counter, within a sliver.
  constexpr Index kCarry = Index{1} << 32;
  for (const Case& with :
       {Case{203, 1101, {.seed = 3, .first_col = 77}},
        Case{100, 130, {.seed = 1ULL << 40U, .first_row = 4 * kCarry - 20}},
        Case{97, 600, {.first_col = kCarry - 450}}, Case{97, 70, {.law = NoiseLaw::uniform}}}) {
    for (const ElementType type : {ElementType::float32, ElementType::bfloat16}) {
      const MatrixView panel = blank(with.rows, with.cols, type);
      backend().noise(with.block, panel);
      const Matrix noise = fetch(panel);
      const Matrix expected = products(noise, noise);
      const Matrix sums = products(noise, tabulate(1, with.cols, [](Index, Index) { return 1; }));
      const MatrixView gram = place(Matrix(with.rows, with.rows));
      const MatrixView moments = place(Matrix(2, with.rows));
      backend().add_noise_gram(with.block, with.cols, blank(with.rows, 512, type), gram, moments);
      EXPECT_TRUE(near(lower_triangle(fetch(gram)), lower_triangle(expected),
                       3e-6 * static_cast<double>(with.cols)));
      const auto moment = [&](Index kind, Index row) {
        return kind == 0 ? sums(row, 0) : expected(row, row);
      };
      EXPECT_TRUE(near(fetch(moments), tabulate(2, with.rows, moment), 1e-9));
    }
  }
}

TEST_P(Primitive, SumsTheGramMatrixOfStackedNoise) {
  struct Case {
    Index repeats, rows, cols, panel_cols;
    NoiseLaw law;
  };
  // Tiles that overlap; several slices; panels narrower than a cache line.
  for (const Case& with :
       {Case{1, 531, 75, 75, NoiseLaw::gaussian}, Case{3, 10, 35'001, 35'001, NoiseLaw::gaussian},
        Case{2, 261, 70, 16, NoiseLaw::uniform}}) {
    const ElementType type =
        backend().traits().tensor_cores ? ElementType::float16 : ElementType::float32;
    const Index rows = with.rows;
    const Array panel = Array::panel(
        backend(), with.repeats * backend().noise_panel_rows(rows, type), with.panel_cols, type);
    const MatrixView grams = place(Matrix(with.repeats * rows, rows));
    const MatrixView moments = place(Matrix(2, with.repeats * rows));
    detail::NoiseBlock block{.seed = 5, .first_col = 3, .repeat = 2, .law = with.law};
    backend().add_noise_gram(block, with.cols, panel, grams, moments);
    for (Index item = 0; item < with.repeats; ++item, ++block.repeat) {
      const MatrixView drawn = blank(rows, with.cols, ElementType::float32);
      backend().noise(block, drawn);
      const Matrix noise = fetch(drawn);
      const Matrix expected = products(noise, noise);
      const Matrix sums = products(noise, tabulate(1, with.cols, [](Index, Index) { return 1; }));
      // Rounding adds up as a random walk does, and truncation in proportion.
      const auto cols = static_cast<double>(with.cols);
      EXPECT_TRUE(near(lower_triangle(fetch(rows_of(grams, item * rows, rows))),
                       lower_triangle(expected), 5e-3 * std::sqrt(cols) + 2e-4 * cols));
      const auto moment = [&](Index kind, Index row) {
        return kind == 0 ? sums(row, 0) : expected(row, row);
      };
      EXPECT_TRUE(
          near(fetch(cols_of(moments, item * rows, rows)), tabulate(2, rows, moment), 1e-6 * cols));
    }
  }
}

TEST_P(Primitive, MultipliesEntryByEntry) {
  const Matrix a = random_matrix(9, 301, 1);
  const Matrix b = random_matrix(9, 301, 2);
  const MatrixView out = place(b);
  backend().hadamard(place(a), out);
  EXPECT_TRUE(
      near(fetch(out), tabulate(9, 301, [&](Index i, Index j) { return a(i, j) * b(i, j); }), 0));
}

TEST_P(Primitive, SymmetrizesAStackAndCopiesItsDiagonals) {
  constexpr Index kOrder = 37, kRows = 3 * kOrder;
  const Matrix given = random_matrix(kRows, kOrder, 1);
  const Matrix terms = random_matrix(2, kRows, 2);
  const Matrix column = random_matrix(kRows, 1, 3);
  const auto symmetric = [&](Index row, Index col) {
    const Index top = row - row % kOrder, other = top + col;
    return terms(0, row) * terms(0, other) *
               given(std::max(row, other), std::min(row, other) - top) +
           terms(1, row) + terms(1, other);
  };
  const MatrixView stack = place(given), placed = place(terms), diagonals = blank(kRows, 1);
  backend().symmetrize(stack, placed.row<double>(0), placed.row<double>(1));
  backend().copy_diagonals(stack, diagonals);
  backend().copy_diagonals(place(column), stack);
  const auto on_diagonal = [&](Index i, Index) { return symmetric(i, i % kOrder); };
  const auto replaced = [&](Index i, Index j) {
    return i % kOrder == j ? column(i, 0) : symmetric(i, j);
  };
  EXPECT_TRUE(near(fetch(diagonals), tabulate(kRows, 1, on_diagonal), 1e-14));
  EXPECT_TRUE(near(fetch(stack), tabulate(kRows, kOrder, replaced), 1e-14));
}

TEST_P(Primitive, CopiesMoreThanItCanStage) {
  const Matrix small = random_matrix(3, 5, 1);
  const Matrix large = tabulate(500, 300, [](Index i, Index j) { return double(300 * i + j); });
  std::vector<Array> copies;
  for (int turn = 0; turn < 3; ++turn) {
    Matrix passing = large;
    copies.push_back(detail::upload(backend(), passing.view()));
    passing(499, 299) = NAN;
  }
  const auto [first, second, third, last] =
      detail::download_all(backend(), copies[0], copies[1], copies[2], place(small));
  for (const Matrix& copy : {first, second, third}) EXPECT_TRUE(near(copy, large, 0));
  EXPECT_TRUE(near(last, small, 0));
}

TEST_P(Primitive, FindsNearestCentres) {
  constexpr Index kSets = 4;
  for (const auto& [count, dims, each] :
       {std::array<Index, 3>{1, 1, 1}, {37, 8, 7}, {1301, 3, 1}, {530, 11, 2}}) {
    const Matrix points = random_matrix(dims, count, 1);
    const Matrix centres = random_matrix(kSets * each, dims, 2);
    const Matrix ceilings = tabulate(2, count, [](Index i, Index j) { return double(i + j % 9); });
    Matrix distances = tabulate(kSets, count, [](Index, Index) { return INFINITY; });
    Matrix labels(kSets, count), costs(2, kSets), sums(kSets * each, dims + 1);
    for (Index set = 0; set < kSets; ++set) {
      for (Index point = 0; point < count; ++point) {
        Index nearest = 0;
        for (Index centre = set * each; centre < (set + 1) * each; ++centre) {
          double square = 0;
          for (Index j = 0; j < dims; ++j)
            square += std::pow(points(j, point) - centres(centre, j), 2);
          if (square < distances(set, point)) nearest = centre;
          distances(set, point) = std::min(square, distances(set, point));
        }
        labels(set, point) = double(nearest % each);
        costs(0, set) += distances(set, point);
        costs(1, set) += std::min(distances(set, point), ceilings(set / 2, point));
        for (Index j = 0; j <= dims; ++j) sums(nearest, j) += j < dims ? points(j, point) : 1;
      }
    }
    const MatrixView both_costs = blank(2, kSets);
    const detail::Assignment out{rows_of(both_costs, 0, 1),
                                 {},
                                 blank(kSets, count),
                                 blank(kSets, count),
                                 blank(kSets * each, dims + 1)};
    backend().nearest_centres(place(points), place(centres), out);
    backend().nearest_centres(place(points), place(centres),
                              {.costs = rows_of(both_costs, 1, 1), .ceilings = place(ceilings)});
    EXPECT_TRUE(near(fetch(out.distances), distances, 1e-13));
    EXPECT_TRUE(near(fetch(out.labels), labels, 0));
    EXPECT_TRUE(near(fetch(out.sums), sums, 1e-11));
    EXPECT_TRUE(near(fetch(both_costs), costs, 1e-10));
  }
}

TEST_P(Primitive, DrawsPointsByTheirWeights) {
  for (const Index count : {5, 1301}) {
    const Matrix points = tabulate(2, count, [](Index i, Index j) { return double(i + 2 * j); });
    // All alike; and three parts on the second point with one on the last but one.
    const Matrix weights = tabulate(
        2, count, [&](Index i, Index j) { return i == 0 ? 1 : 3 * (j == 1) + (j == count - 2); });
    const Vector fractions{0, 0.7, 0.75, 1 - 0x1p-53};
    const MatrixView out = blank(8, 2);
    backend().draw_points(place(points), place(weights),
                          place(tabulate(2, 4, [&](Index, Index j) { return fractions[j]; })), out);
    const auto drawn = [&](Index row, Index dim) {
      const double fraction = fractions[row % 4];
      if (row >= 4) return points(dim, fraction < 0.75 ? 1 : count - 2);
      return points(dim, std::min(Index(fraction * double(count)), count - 1));
    };
    EXPECT_TRUE(near(fetch(out), tabulate(8, 2, drawn), 0));
  }
}

TEST_P(Primitive, InvertsTheCholeskyFactor) {
  for (const Index n : {1, 9, 32, 64, 71}) {
    const Matrix rows = random_matrix(n, 2 * n + 3, 17);
    const MatrixView gram = place(products(rows, rows));
    backend().inverse_cholesky(gram);
    const Matrix weights = fetch(gram);
    EXPECT_TRUE(near(weights, lower_triangle(weights), 0));
    const Matrix unit = products(weights, transposition(rows));
    EXPECT_TRUE(
        near(products(unit, unit), tabulate(n, n, [](Index i, Index j) { return i == j; }), 1e-13));
  }
}

/// Products that only the CPU shares out in these ways.
using SharedProduct = DeviceTest;
GRAMSCOPE_RUN_ON(SharedProduct, simd_targets());

TEST_P(SharedProduct, TakesSlicesOfAWideOne) {
  constexpr Index kRows = 108, kCols = 18'765;
  static const Matrix a = small_integers(kRows, kCols, 15);
  static const Matrix gram = lower_triangle(products(a, a));
  for (const int threads : {1, 3}) {
    Context context = make_context({.threads = threads});
    detail::Job job(context);
    for (const ElementType type : {ElementType::float32, ElementType::bfloat16}) {
      const MatrixView placed = place(a, type);
      const MatrixView square = blank(kRows, kRows);
      job.device().product(placed, placed, {.lower = true}, square);
      EXPECT_TRUE(near(lower_triangle(fetch(square)), gram, 0));

      const MatrixView wide = blank(kRows, kCols);
      job.device().noise({}, placed);
      job.device().axpby(1, placed, 0, wide);
      job.device().product(wide, wide, {.lower = true}, square);
      const MatrixView sums = place(Matrix(kRows, kRows));
      const MatrixView moments = place(Matrix(2, kRows));
      job.device().add_noise_gram({}, kCols, placed, sums, moments);
      EXPECT_TRUE(near(lower_triangle(fetch(sums)), lower_triangle(fetch(square)), 3e-6 * kCols));
      EXPECT_TRUE(near(fetch(moments), detail::row_moments(job.device(), wide), 1e-9));
    }
  }
}

TEST_P(SharedProduct, FusesEveryBlockOfAKernel) {
  // With one thread, so many columns take two bands of rows. Rows of length 64 scale exactly.
  static const Matrix normals = random_matrix(403, 4096, 16);
  static const Matrix a =
      tabulate(403, 4096, [](Index i, Index j) { return std::copysign(1, normals(i, j)); });
  static const Matrix gram = products(a, a);
  for (const auto& [threads, type, lower] :
       {std::tuple{1, ElementType::float32, true}, {3, ElementType::bfloat16, false}}) {
    Context context = make_context({.threads = threads});
    detail::Job job(context);
    const MatrixView placed = place(a, ElementType::float32);
    const Index width = lower ? a.rows() : 389;
    const detail::UnitRows left(job.device(), job.budget, placed, type);
    const detail::UnitRows right(job.device(), job.budget, rows_of(placed, 0, width), type);
    const Activation linear{Activation::Kind::linear};
    const MatrixView out = blank(a.rows(), width);
    ASSERT_TRUE(detail::write_fused_kernels(
        job.device(), [](double) {}, left, lower ? left : right,
        std::array{detail::PreparedActivation(job.device(), linear)},
        std::array{KernelOutput{linear, out}}));
    const Matrix expected = tabulate(a.rows(), width, [&](Index i, Index j) { return gram(i, j); });
    EXPECT_TRUE(near(fetch(out), expected, 0));
  }
}

TEST_P(Primitive, MultipliesInEveryOrientation) {
  const Matrix a = small_integers(5, 11, 12);
  const Matrix b = small_integers(7, 11, 13);
  const Matrix start = small_integers(5, 7, 14);
  const Matrix cross = products(a, b);
  const Matrix expected =
      tabulate(5, 7, [&](Index i, Index j) { return 2 * cross(i, j) - start(i, j); });
  for (const Transpose op_a : {Transpose::no, Transpose::yes}) {
    for (const Transpose op_b : {Transpose::no, Transpose::yes}) {
      const MatrixView c = place(start);
      backend().gemm(2, place(op_a == Transpose::yes ? transposition(a) : a), op_a,
                     place(op_b == Transpose::yes ? b : transposition(b)), op_b, -1, c);
      EXPECT_TRUE(near(fetch(c), expected, 0));
    }
  }
}

/// H diag(values) H for a random reflection H, whose spectrum is known.
Matrix with_spectrum(const Vector& values) {
  const Index n = std::ssize(values);
  const Matrix v = random_matrix(1, n, 15);
  const double tau = 2 / products(v, v)(0, 0);
  double weighted = 0;
  for (Index k = 0; k < n; ++k) weighted += values[k] * v(0, k) * v(0, k);
  return tabulate(n, n, [&](Index i, Index j) {
    return (i == j ? values[i] : 0) +
           tau * v(0, i) * v(0, j) * (tau * weighted - values[i] - values[j]);
  });
}

TEST(Eigenproblem, ThreadsShareALargeOne) {
  constexpr Index kOrder = 1001;
  Vector expected(kOrder);
  for (Index k = 0; k < kOrder; ++k) expected[k] = 1 / static_cast<double>(1 + k - k % 3);
  const Matrix matrix = with_spectrum(expected);
  for (const int threads : {1, 2, 5}) {
    Context context({.device = "cpu", .threads = threads});
    Matrix vectors(7, kOrder);
    EXPECT_TRUE(same_spectrum(eigenpairs(context, matrix.view(), vectors.view()), expected, 1e-10));
  }
}

using Filtering = DeviceTest;
GRAMSCOPE_RUN_ON(Filtering, devices());

TEST_P(Filtering, FindsLeadingEigenpairsOfEveryShapeOfSpectrum) {
  constexpr Index kOrder = 300, kWanted = 10;
  const std::vector<std::function<double(double)>> spectra{
      [](double k) { return 1 / ((1 + k) * (1 + k)); },
      [](double k) { return 1e-200 / (90 + k * k); },
      [](double k) { return k == 0 ? 1e9 : 1 / (k * k); },
      [](double k) { return k < 3 ? 1e200 : 0; },
      [](double k) { return 1 / (1 + k - std::fmod(k, 4)); },
      [](double k) { return std::exp(-3 * k); },
      [](double k) { return 1 - std::pow(k / kOrder, 2.0 / 3); }};
  detail::Job job(context());
  for (std::size_t number = 0; number < spectra.size(); ++number) {
    SCOPED_TRACE(number);
    Vector expected(kOrder);
    for (Index k = 0; k < kOrder; ++k) expected[k] = spectra[number](static_cast<double>(k));
    const MatrixView matrix = place(with_spectrum(expected));
    auto pairs = detail::chebyshev_eigenpairs(
        job.backends, matrix, detail::trace_of(backend(), matrix),
        detail::KrylovPlan::for_stored_matrix(kOrder, kWanted), job.progress.callback());
    ASSERT_TRUE(pairs);
    EXPECT_TRUE(same_spectrum(pairs->values, expected, 1e-6));
    EXPECT_NO_THROW(
        detail::check_eigenpairs(backend(), detail::product_with(backend(), matrix), 1e-8, *pairs));
  }
}

TEST(FilteredSubspace, ConvergesForRandomDecayRankAndOutliers) {
  constexpr Index kOrder = 260, kWanted = 10;
  Context context({.device = "cpu", .threads = 1});
  detail::Job job(context);
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform;
  for (int turn = 0; turn < 100; ++turn) {
    const double power = 0.3 + 12 * std::pow(uniform(random), 3);
    const double outlier = std::pow(1e12, std::pow(uniform(random), 2));
    const Index rank = turn % 3 == 0 ? 1 + Index(random() % 40) : kOrder;
    Vector expected(kOrder);
    for (Index k = 0; k < rank; ++k)
      expected[k] = std::pow(1 + k, -power) * (k < turn % 4 ? outlier : 1);
    const Matrix matrix = with_spectrum(expected);
    auto pairs = detail::chebyshev_eigenpairs(
        job.backends, matrix.view(), detail::trace_of(job.host(), matrix.view()),
        detail::KrylovPlan::for_stored_matrix(kOrder, kWanted), job.progress.callback());
    ASSERT_TRUE(pairs) << turn;
    // The second term is the floor that rounding puts under any iterative solver's residuals.
    for (Index k = 0; k < kWanted; ++k)
      EXPECT_NEAR(pairs->values[k], expected[k], 1e-8 * expected[k] + 1e-13 * expected[0]) << turn;
    EXPECT_NO_THROW(detail::check_eigenpairs(
        job.host(), detail::product_with(job.host(), matrix.view()), 1e-8, *pairs));
  }
}

TEST_P(Filtering, LeavesANarrowSpectrumToTheOtherSolvers) {
  constexpr Index kOrder = 300;
  Vector expected(kOrder);
  for (Index k = 0; k < kOrder; ++k) expected[k] = 1 + 1e-4 / static_cast<double>(1 + k);
  const MatrixView matrix = place(with_spectrum(expected));
  for (const Spectrum spectrum : {Spectrum::top, Spectrum::full})
    EXPECT_TRUE(
        same_spectrum(eigenpairs(context(), matrix, blank(10, kOrder), spectrum), expected, 1e-10));
}

TEST_P(Primitive, SolvesAStackOfEigenproblems) {
  constexpr Index kOrder = 9, kCount = 2;
  const Index batch = backend().traits().largest_batched_eigh >= kOrder ? 7 : 1;
  const auto value = [](Index item, Index k) { return double(item + 1) / double(k + 1); };
  const MatrixView stack = blank(batch * kOrder, kOrder);
  for (Index item = 0; item < batch; ++item) {
    const auto entry = [&](Index i, Index j) {
      return i == j ? value(item, (i + item) % kOrder) : 0;
    };
    backend().copy(tabulate(kOrder, kOrder, entry).view(), rows_of(stack, item * kOrder, kOrder));
  }
  const MatrixView out = blank(batch * kCount, kOrder);
  const Vector values = backend().eigh(stack, out, [](double) {});
  const auto in_turn = [&](Index, Index at) { return value(at / kOrder, at % kOrder); };
  EXPECT_TRUE(near(row_vector(values), tabulate(1, batch * kOrder, in_turn), 1e-14));
  const Matrix vectors = fetch(out);
  for (Index row = 0; row < vectors.rows(); ++row)
    EXPECT_NEAR(std::abs(vectors(row, (row % kCount + kOrder - row / kCount) % kOrder)), 1, 1e-14);
}

TEST_P(Primitive, SolvesEigenproblems) {
  const std::vector<std::function<double(double)>> spectra{
      [](double k) { return 1 / (1 + k * k); },   [](double k) { return 1e-200 * (1 - k / 100); },
      [](double k) { return k < 5 ? 1e200 : 0; }, [](double k) { return 1 - 1e-14 * k; },
      [](double k) { return std::exp(-3 * k); },  [](double) { return 0; }};
  for (const Index n : {1, 20, 257, 301}) {
    for (const auto& spectrum : spectra) {
      Vector expected(n);
      for (Index k = 0; k < n; ++k) expected[k] = spectrum(static_cast<double>(k));
      const Matrix matrix = with_spectrum(expected);
      const Index count = std::min<Index>(n, 12);
      const MatrixView out = blank(count, n);
      const Vector values = backend().eigh(place(matrix), out, [](double) {});
      const double tolerance = 1e-12 * std::max(expected.front(), -expected.back());
      EXPECT_TRUE(near(row_vector(values), row_vector(expected), tolerance));
      const Matrix vectors = fetch(out);
      const auto scaled = [&](Index k, Index j) { return expected[k] * vectors(k, j); };
      EXPECT_TRUE(near(products(vectors, matrix), tabulate(count, n, scaled), tolerance));
      const auto identity = [](Index i, Index j) { return i == j ? 1 : 0; };
      EXPECT_TRUE(near(products(vectors, vectors), tabulate(count, count, identity), 1e-12));
    }
  }
}

}  // namespace
}  // namespace gramscope::test
