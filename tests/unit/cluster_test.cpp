#include <cmath>
#include <numeric>

#include "features/kmeans.hpp"
#include "features/matching.hpp"
#include "support.hpp"

namespace gramscope::test {
namespace {

using Kind = Activation::Kind;

TEST(Matching, EqualsTheBestOfAllPermutations) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    const Matrix noise = random_matrix(1 + seed % 6, 1 + seed / 6 % 6, seed);
    const Matrix weights = tabulate(noise.rows(), noise.cols(), [&](Index i, Index j) {
      return std::round(4 * std::abs(noise(i, j)));
    });
    std::array<Index, 6> order{0, 1, 2, 3, 4, 5};
    double best = 0;
    do {
      double total = 0;
      for (Index i = 0; i < weights.rows(); ++i)
        total += order[i] < weights.cols() ? weights(i, order[i]) : 0;
      best = std::max(best, total);
    } while (std::ranges::next_permutation(order).found);
    EXPECT_EQ(detail::best_matching(weights), best) << seed;
  }
}

TEST(KMeans, FindsSeparateGroupsOfAnySize) {
  const Matrix noise = random_matrix(300, 2, 1);
  const auto group = [](Index row) { return std::min<Index>(row / 5, 5); };
  const Matrix points = tabulate(300, 2, [&](Index i, Index j) {
    return noise(i, j) + (j == 0 ? 200.0 * double(group(i)) : 0);
  });
  const std::vector<Index> labels = detail::kmeans(points, 6, 0, [](double) {});
  for (Index row = 0; row < 300; ++row) EXPECT_EQ(labels[row], group(row));
}

class Clustering : public DeviceTest {
 protected:
  MixtureSample four_classes() {
    return draw_mixture(context(),
                        {64, {{60, {9}}, {60, {9}, 3.5}, {60, {0, 9}}, {60, {0, 9}, 3.5}}});
  }
};
GRAMSCOPE_RUN_ON(Clustering, devices());

std::vector<std::string> words_for(const std::vector<Index>& labels) {
  std::vector<std::string> words(labels.size());
  std::ranges::transform(labels, words.begin(),
                         [](Index label) { return "c" + std::to_string(8 + label); });
  return words;
}

TEST_P(Clustering, UsesTheEigenvectorsOfTheCentredKernel) {
  const Matrix data = four_classes().data;
  const ClusterResult result =
      cluster(context(), data.view(),
              {.activation = {{Kind::linear}}, .components = 2, .precision = Precision::float64});
  // The centred linear kernel is PCA, scaled to a mean squared norm of 1.
  ReferencePca expected = reference_pca(data);
  const double total = std::reduce(expected.eigenvalues.begin(), expected.eigenvalues.end());
  const auto unit = [&](Index i, Index k) {
    return expected.scores(i, k) / std::sqrt(expected.eigenvalues[k]);
  };
  EXPECT_TRUE(near(result.eigenvectors, tabulate(240, 2, unit), 1e-9));
  EXPECT_NEAR(result.eigenvalues[1], expected.eigenvalues[1] * 240 / total, 1e-9);
}

TEST_P(Clustering, IsTheSameInTiles) {
  const Matrix data =
      draw_mixture(context(), {8, {{300, {6}}, {300, {0, 6}}, {300, {0, 0, 6}}}}).data;
  Context small = make_context({.memory = 4'500'000});
  for (const Index features : {0, 12}) {
    const ClusterOptions options{.clusters = 3, .activation = {{Kind::relu}}, .features = features};
    const ClusterResult dense = cluster(context(), data.view(), options);
    const ClusterResult tiled = cluster(small, data.view(), options);
    EXPECT_TRUE(tiled.tiled && !dense.tiled);
    EXPECT_EQ(tiled.labels, dense.labels);
    EXPECT_TRUE(near(tiled.eigenvectors, dense.eigenvectors, 1e-5));
    EXPECT_TRUE(same_spectrum(tiled.eigenvalues, dense.eigenvalues, 1e-3));
  }
}

TEST_P(Clustering, ChoosesWithoutLookingAtLabels) {
  const MixtureSample sample = four_classes();
  const ClusterResult blind = cluster(context(), sample.data.view(), {.clusters = 4});
  const ClusterResult scored =
      cluster(context(), sample.data.view(), {.clusters = 4, .labels = words_for(sample.labels)});
  EXPECT_EQ(blind.activation.kind, Kind::leaky_relu);
  EXPECT_EQ(blind.activation.name(), scored.activation.name());
  EXPECT_EQ(blind.labels, scored.labels);
  ASSERT_TRUE(scored.evaluation);
  EXPECT_GT(scored.evaluation->accuracy, 0.95);
  EXPECT_EQ(scored.evaluation->classes, (std::vector<std::string>{"c8", "c9", "c10", "c11"}));
}

TEST_P(Clustering, SelectsClassesBeforeNormalising) {
  const MixtureSample sample = four_classes();
  const ClusterResult chosen =
      cluster(context(), sample.data.view(),
              {.labels = words_for(sample.labels), .classes = {"c11", "c10"}});
  const ClusterResult alone = cluster(context(), rows_of(sample.data.view(), 120, 120), {});
  EXPECT_EQ(chosen.rows.front(), 120);
  EXPECT_EQ(chosen.eigenvalues, alone.eigenvalues);
  EXPECT_EQ(chosen.activation.kind, Kind::abs);
}

TEST_P(Clustering, RefusesWhatCannotBeClustered) {
  const Matrix data = tabulate(6, 3, [](Index i, Index j) { return double(i % 2 + j); });
  const auto refuses = [&](const std::string& words, const ClusterOptions& options) {
    return fails(ErrorKind::invalid_input, words,
                 [&] { cluster(context(), data.view(), options); });
  };
  EXPECT_TRUE(refuses("distinct rows, but the data has 2", {.clusters = 3}));
  EXPECT_TRUE(refuses("at least 2", {.clusters = 1}));
  EXPECT_TRUE(refuses("2 labels for 6 rows", {.labels = {"a", "b"}}));
  EXPECT_TRUE(refuses("needs labels", {.classes = {"a"}}));
  EXPECT_TRUE(refuses("no row has the label",
                      {.labels = std::vector<std::string>(6, "a"), .classes = {"b"}}));
  EXPECT_EQ(cluster(context(), data.view(), {}).labels, (std::vector<Index>{0, 1, 0, 1, 0, 1}));
}

}  // namespace
}  // namespace gramscope::test
