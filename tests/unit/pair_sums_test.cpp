// The operations that the verdict is built from, against plain loops.
#include <cmath>

#include "core/statistics.hpp"
#include "cpu/small_eigh.hpp"
#include "support.hpp"

namespace gramscope::test {
namespace {

using PairSums = DeviceTest;
GRAMSCOPE_RUN_ON(PairSums, devices());

TEST_P(PairSums, DifferencesHaveTheProductsOfExplicitOnes) {
  constexpr Index kRows = 45, kCount = 37;
  const Matrix x = random_matrix(kRows, 9, 1), h = random_matrix(1, kRows, 2);
  const Matrix full = products(x, x), scales = random_matrix(1, kCount, 3);
  const Matrix gram =
      tabulate(kRows, kRows, [&](Index a, Index b) { return full(a, b) - h(0, a) - h(0, b); });
  Matrix table(detail::kDifferenceFields, kCount), u(kCount, x.cols());
  for (Index i = 0; i < kCount; ++i) {
    const Index to = 7 * i % kRows, from = (3 * i + 1) % kRows;
    const double shrinkage = 0.1 * double(i % 3);
    table(detail::kDifferenceTo, i) = double(to);
    table(detail::kDifferenceFrom, i) = double(from);
    table(detail::kDifferenceScale, i) = scales(0, i);
    table(detail::kDifferenceShrinkage, i) = shrinkage;
    table(detail::kDifferenceOffset, i) = h(0, to) - (1 - shrinkage) * h(0, from);
    for (Index j = 0; j < x.cols(); ++j)
      u(i, j) = scales(0, i) * (x(to, j) - (1 - shrinkage) * x(from, j));
  }
  const Matrix expected = products(u, u);
  for (const double bound : {HUGE_VAL, 1.5}) {
    const MatrixView out = blank(kCount, kCount);
    backend().difference_products(place(gram), place(table), bound, out);
    const auto cut = [&](Index i, Index j) { return std::clamp(expected(i, j), -bound, bound); };
    EXPECT_TRUE(near(fetch(out), tabulate(kCount, kCount, cut), 1e-12));
  }
}

TEST_P(PairSums, SumsTheRangesWithinEachBlock) {
  constexpr Index kRows = 41, kCols = 150;
  const Matrix values = random_matrix(kRows, kCols, 4);
  const Matrix first = tabulate(1, kRows, [](Index, Index i) { return double(11 * i % 70); });
  const Matrix last = tabulate(1, kRows, [](Index, Index i) { return double(kCols - 3 * i); });
  const auto pointer = [&](const Matrix& row) {
    return row.cols() == 0 ? nullptr : place(row).row<double>(0);
  };
  const auto block_of = [](const Vector& edges, Index at) -> Index {
    return edges.empty() ? at : std::ranges::upper_bound(edges, double(at)) - edges.begin() - 1;
  };
  const Vector narrow{0, 1, 2, 9, 20, 21, 50, 60, 61, 90, 91, 149, 150};
  for (const Vector& down : {Vector{}, Vector{0, 1, 17, 41}}) {
    for (const Vector& across : {Vector{}, Vector{0, 3, 100, 150}, narrow}) {
      for (const ElementType type : {ElementType::float64, ElementType::float32}) {
        const bool from_zero = type == ElementType::float32;
        Matrix expected(block_of(down, kRows - 1) + 1, block_of(across, kCols - 1) + 1);
        for (Index i = 0; i < kRows; ++i) {
          for (Index j = from_zero ? 0 : Index(first(0, i)); j < Index(last(0, i)); ++j)
            expected(block_of(down, i), block_of(across, j)) += values(i, j);
        }
        const MatrixView out = blank(expected.rows(), expected.cols(), type);
        backend().block_sums(place(values),
                             {pointer(row_vector(down)), pointer(row_vector(across)),
                              from_zero ? nullptr : pointer(first), pointer(last)},
                             out);
        EXPECT_TRUE(near(fetch(out), expected, from_zero ? 1e-5 : 1e-12));
      }
    }
  }
}

TEST_P(PairSums, SumsEachDiagonal) {
  for (const Index n : {1, 33, 530}) {
    const Matrix values = random_matrix(n, n, 5);
    Matrix expected(2, n);
    for (Index i = 0; i < n; ++i) {
      for (Index j = i; j < n; ++j) {
        expected(0, j - i) += values(i, j);
        expected(1, j - i) += values(i, j) * values(i, j);
      }
    }
    const MatrixView out = blank(2, n);
    backend().diagonal_moments(place(values), out);
    EXPECT_TRUE(near(fetch(out), expected, 1e-10));
  }
}

TEST_P(PairSums, FindsTheFirstRowWithinBothLimits) {
  constexpr Index kRows = 110, kDistinct = 37;
  const Matrix points = random_matrix(kDistinct, 8, 6), noise = random_matrix(kRows, 8, 7);
  const Matrix x = tabulate(
      kRows, 8, [&](Index i, Index j) { return points(i % kDistinct, j) + 1e-4 * noise(i, j); });
  Matrix limits = tabulate(1, kRows, [](Index, Index) { return 1e-4; });
  Matrix expected = tabulate(1, kRows, [](Index, Index i) { return double(i % kDistinct); });
  limits(0, 5) = limits(0, 50) = 1e-12;
  expected(0, 5 + kDistinct) = expected(0, 5 + 2 * kDistinct) = 5 + kDistinct;
  expected(0, 50) = 50;
  const MatrixView out = blank(1, kRows);
  backend().find_duplicates(place(products(x, x)), place(limits).row<double>(0),
                            out.row<double>(0));
  EXPECT_TRUE(near(fetch(out), expected, 0));
}

TEST_P(PairSums, MultipliesRowsEntryByEntry) {
  for (const Index cols : {1, 75}) {
    const Matrix a = rounded(random_matrix(11, cols, 8), ElementType::float32);
    const Matrix b = random_matrix(11, cols, 9);
    const Matrix all =
        tabulate(11 * 3, cols, [&](Index i, Index j) { return a(i / 3, j) * b(i % 3, j); });
    for (const ElementType type : {ElementType::float64, ElementType::float32}) {
      const MatrixView out = blank(all.rows(), cols, type);
      backend().khatri_rao(place(a, ElementType::float32), rows_of(place(b), 0, 3), out);
      EXPECT_TRUE(near(fetch(out), rounded(all, type), 0));
    }
    const Matrix dots = products(a, b), before = random_matrix(1, 11, 10);
    const MatrixView sums = place(before);
    backend().add_row_dots(place(a, ElementType::float32), place(b), sums.row<double>(0));
    const auto expected = [&](Index, Index i) { return before(0, i) + dots(i, i); };
    EXPECT_TRUE(near(fetch(sums), tabulate(1, 11, expected), 1e-12));
  }
}

using SmallEigh = DeviceTest;
GRAMSCOPE_RUN_ON(SmallEigh, simd_targets());

TEST_P(SmallEigh, AgreesWithTheSvdOnFullGradedAndSingularMatrices) {
  constexpr Index kItems = 11;
  for (const Index order : {2, 7, 36}) {
    const Index count = std::min<Index>(order - 1, 10);
    Matrix stack(kItems * order, order), values(kItems, count), vectors(kItems * count, order);
    std::vector<Vector> expected;
    // The last matrix stays zero, and the one before it is diagonal.
    for (Index item = 0; item < kItems - 2; ++item) {
      const Matrix noise = random_matrix(order + 1, order, unsigned(item + 1));
      const double scale = std::pow(1e20, double(item % 3 - 1));
      Matrix x = tabulate(order, order + 1, [&](Index i, Index t) {
        return item % 4 == 3 && i > 1 ? 0 : scale * noise(t, i) * std::pow(0.3, item % 2 * i);
      });
      for (Index i = 0; i < order; ++i) detail::remove_mean({&x(i, 0), &x(i, 0) + x.cols()});
      std::copy_n(products(x, x).data(), order * order, &stack(item * order, 0));
      expected.push_back(reference_pca(transposition(x)).eigenvalues);
    }
    expected.resize(kItems, Vector(order));
    for (Index i = 0; i < order; ++i)
      expected[kItems - 2][order - 1 - i] = stack((kItems - 2) * order + i, i) = double(i - 1);

    detail::small_eigh(stack.view(), values.view(), vectors.view());
    for (Index item = 0; item < kItems; ++item) {
      const double tolerance = 1e-13 * std::max(expected[item][0], item < kItems - 2 ? 0.0 : 1.0);
      for (Index k = 0; k < count; ++k) {
        EXPECT_NEAR(values(item, k), expected[item][k], tolerance);
        const std::span vector(&vectors(item * count + k, 0), order);
        EXPECT_NEAR(detail::dot(vector, vector), 1, 1e-13);
        for (Index i = 0; i < order; ++i) {
          const std::span row(&stack(item * order + i, 0), order);
          ASSERT_NEAR(detail::dot(row, vector), values(item, k) * vector[i], tolerance) << item;
        }
      }
    }
  }
}

}  // namespace
}  // namespace gramscope::test
