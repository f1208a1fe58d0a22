// The seam's Cholesky factorisation, on matrices whose factor or spectrum is known.
#include <cmath>
#include <numbers>

#include "support.hpp"

namespace gramscope::test {
namespace {

class Cholesky : public DeviceTest {};
GRAMSCOPE_RUN_ON(Cholesky, devices());

TEST_P(Cholesky, FindsTheFactorAndSolvesWithIt) {
  for (const Index order : {1, 7, 200}) {
    const Matrix noise = random_matrix(order, order, 1);
    const Matrix lower = tabulate(order, order, [&](Index i, Index j) {
      return j > i ? 0 : j == i ? 2 + std::abs(noise(i, j)) : noise(i, j) / 16;
    });
    const Matrix matrix = products(lower, lower);
    const MatrixView factor = place(matrix);
    ASSERT_TRUE(backend().cholesky(factor));
    const Matrix upper = fetch(factor);
    EXPECT_TRUE(
        near(tabulate(order, order, [&](Index i, Index j) { return j > i ? 0 : upper(j, i); }),
             lower, 1e-12));

    const Matrix solutions = random_matrix(3, order, 2);
    const MatrixView vectors = place(products(solutions, matrix));
    backend().cholesky_solve(factor, vectors);
    EXPECT_TRUE(near(fetch(vectors), solutions, 1e-11));
  }
}

TEST_P(Cholesky, TellsWhetherAMatrixIsPositiveDefinite) {
  constexpr Index kOrder = 150;
  // The smallest eigenvalue of the second difference.
  const double smallest = 2 - 2 * std::cos(std::numbers::pi / (kOrder + 1));
  for (const double share : {1.001, 0.999}) {
    const Matrix shifted = tabulate(kOrder, kOrder, [&](Index i, Index j) {
      return i == j ? 2 - share * smallest : std::abs(i - j) == 1 ? -1 : 0;
    });
    EXPECT_EQ(backend().cholesky(place(shifted)), share < 1);
  }
}

}  // namespace
}  // namespace gramscope::test
