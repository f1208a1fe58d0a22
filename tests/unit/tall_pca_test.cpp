// What the backend makes of the scores of more rows than columns, against an SVD.
#include <cmath>
#include <numbers>

#include "support.hpp"

namespace gramscope::test {
namespace {

class TallPca : public DeviceTest {};
GRAMSCOPE_RUN_ON(TallPca, devices());

double cosine_content_of(const Matrix& scores, Index k) {
  double overlap = 0, squares = 0, wave_squares = 0;
  for (Index t = 0; t < scores.rows(); ++t) {
    const double wave = std::cos(std::numbers::pi * static_cast<double>((k + 1) * (2 * t + 1)) /
                                 static_cast<double>(2 * scores.rows()));
    overlap += scores(t, k) * wave;
    squares += scores(t, k) * scores(t, k);
    wave_squares += wave * wave;
  }
  return overlap * overlap / (squares * wave_squares);
}

TEST_P(TallPca, FixesSignsByRowsFarFromTheFirst) {
  constexpr Index kRows = 1501, kCols = 14, kWanted = 12;
  // Column j is quiet until row 100 j, so each component's sign is settled in another place.
  const Matrix noise = random_matrix(kRows, kCols, 1);
  const Matrix data = tabulate(kRows, kCols, [&](Index t, Index j) {
    return 50 + noise(t, j) * (t < 100 * j ? 1e-3 : 1) * std::pow(0.3, static_cast<double>(j) / 2);
  });
  const Matrix all_scores = reference_pca(data).scores;
  Matrix expected(kRows, kWanted);
  Index last_deciding = 0;
  for (Index k = 0; k < kWanted; ++k) {
    double largest = 0;
    for (Index t = 0; t < kRows; ++t) largest = std::max(largest, std::abs(all_scores(t, k)));
    Index first = 0;
    while (std::abs(all_scores(first, k)) <= largest / 10) ++first;
    last_deciding = std::max(last_deciding, first);
    for (Index t = 0; t < kRows; ++t)
      expected(t, k) = all_scores(t, k) * std::copysign(1.0, all_scores(first, k));
  }
  ASSERT_GT(last_deciding, kRows / 2);

  const PcaResult result = pca(context(), data.view(), {.components = kWanted});
  EXPECT_TRUE(near(result.scores, expected, 1e-9));
  const Matrix distances = tabulate(1, kRows, [&](Index, Index t) {
    double distance = 0;
    for (Index k = 2; k < kCols; ++k) distance = std::hypot(distance, all_scores(t, k));
    return distance;
  });
  EXPECT_TRUE(near(row_vector(result.plane_distance), distances, 1e-9));
}

TEST_P(TallPca, GivesTheCosineContentsOfAWalk) {
  const Matrix data = run_process({.steps = 1300, .dims = 40}, random_matrix(1300, 40, 2));
  const Matrix scores = reference_pca(data).scores;
  const PcaResult result = pca(context(), data.view(), {.components = 5});
  const Matrix expected =
      tabulate(1, 5, [&](Index, Index k) { return cosine_content_of(scores, k); });
  EXPECT_GT(expected(0, 0), 0.8);
  EXPECT_TRUE(near(row_vector(result.cosine_content), expected, 1e-10));
}

TEST(TallPcaOnTheCpu, GivesAMillionScoresOfARamp) {
  constexpr Index kRows = 1'000'003;
  const Matrix data = tabulate(kRows, 1, [](Index t, Index) { return static_cast<double>(t); });
  Context context({.device = "cpu"});
  const PcaResult result = pca(context, data.view());
  const Matrix falling =
      tabulate(kRows, 1, [&](Index t, Index) { return (kRows - 1) / 2.0 - data(t, 0); });
  EXPECT_TRUE(near(result.scores, falling, 1e-6));
  // Of a straight line, in the limit of many rows.
  EXPECT_NEAR(result.cosine_content[0], 96 / std::pow(std::numbers::pi, 4), 1e-9);
  EXPECT_EQ(std::ssize(result.plane_distance), kRows);
}

}  // namespace
}  // namespace gramscope::test
