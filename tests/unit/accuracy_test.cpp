// Clustering accuracy on the paper's data, against figures from an independent NumPy program.
#include <map>
#include <random>

#include "support.hpp"

namespace gramscope::test {
namespace {

constexpr double kPoints = 3;

struct Labelled {
  Matrix data;
  std::vector<std::string> labels;
};

double percent_right(Context& context, const Labelled& sample, const std::string& activation,
                     ClusterOptions options) {
  if (activation != "auto") options.activation = Activation::parse(activation);
  options.labels = sample.labels;
  return 100 * cluster(context, sample.data.view(), options).evaluation.value().accuracy;
}

/// Mean accuracy over twenty draws, with "auto" also choosing the number of eigenvectors.
void expect_mixture(const std::vector<MixtureClass>& classes, Index components,
                    const std::map<std::string, double>& expected) {
  Context context({.device = "cpu"});
  std::map<std::string, double> found;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    MixtureSample drawn = draw_mixture(context, {512, classes, seed});
    Labelled sample{std::move(drawn.data), {}};
    for (const Index label : drawn.labels) sample.labels.push_back(std::to_string(label));
    for (const auto& entry : expected) {
      found[entry.first] +=
          percent_right(context, sample, entry.first, {std::ssize(classes), {}, components}) / 20;
    }
    found["auto"] += percent_right(context, sample, "auto", {std::ssize(classes)}) / 20;
  }
  for (const auto& [name, percent] : expected) {
    EXPECT_NEAR(found[name], percent, kPoints) << name;
    EXPECT_GT(found["auto"], found[name] - kPoints) << name;
  }
}

const double kRoot = std::sqrt(512.0);

TEST(Accuracy, OnFourClasses) {
  const double wide = 1 + 15 / kRoot;
  expect_mixture({{64, {5}}, {64, {5}, wide}, {64, {0, 5}}, {64, {0, 5}, wide}}, 2,
                 {{"linear", 55}, {"abs", 51}, {"relu", 97}});
}

TEST(Accuracy, OnMeansOnly) {
  expect_mixture({{256, {2.2}}, {256, {0, 2.2}}}, 1, {{"linear", 87}, {"abs", 52}, {"relu", 89}});
}

TEST(Accuracy, OnCovariancesOnly) {
  expect_mixture({{256}, {256, {}, 1 + 6 / kRoot}}, 1, {{"linear", 53}, {"abs", 97}, {"relu", 56}});
}

/// The rows of two classes, centred and scaled to a mean squared norm of 1.
std::array<std::vector<Vector>, 2> normalised_classes(const std::filesystem::path& data,
                                                      const std::filesystem::path& labels,
                                                      const std::array<std::string, 2>& names) {
  const Matrix all = read_matrix(*open_matrix(data));
  const std::vector<std::string> truth = read_labels(labels, all.rows()).values;
  const auto count = static_cast<double>(std::ranges::count(truth, names[0]) +
                                         std::ranges::count(truth, names[1]));
  std::array<std::vector<Vector>, 2> classes;
  Vector mean(all.cols());
  double squares = 0;
  for (Index i = 0; i < all.rows(); ++i) {
    if (truth[i] != names[0] && truth[i] != names[1]) continue;
    classes[truth[i] == names[1] ? 1 : 0].emplace_back(&all(i, 0), &all(i, 0) + all.cols());
    for (Index j = 0; j < all.cols(); ++j)
      mean[j] += all(i, j) / count, squares += all(i, j) * all(i, j) / count;
  }
  for (const double entry : mean) squares -= entry * entry;
  for (auto& rows : classes) {
    for (Vector& row : rows) {
      for (Index j = 0; j < all.cols(); ++j) row[j] = (row[j] - mean[j]) / std::sqrt(squares);
    }
  }
  return classes;
}

/// `expected` holds the accuracy with 32 features and with the exact kernel, for draws of 64 rows.
void expect_draws(std::array<std::vector<Vector>, 2> classes,
                  const std::map<std::string, std::array<double, 2>>& expected) {
  constexpr int kDraws = 150;
  Context context({.device = "cpu", .threads = 1});
  std::mt19937 random(1);
  std::map<std::string, std::array<double, 2>> found;
  double automatic = 0;
  for (std::uint64_t draw = 0; draw < kDraws; ++draw) {
    for (auto& rows : classes) std::ranges::shuffle(rows, random);
    Labelled sample{tabulate(64, std::ssize(classes[0][0]),
                             [&](Index i, Index j) { return classes[i / 32][i % 32][j]; }),
                    std::vector<std::string>(32, "a")};
    sample.labels.resize(64, "b");
    for (const auto& entry : expected) {
      for (const int exact : {0, 1}) {
        found[entry.first][exact] += percent_right(context, sample, entry.first,
                                                   {.components = 1,
                                                    .features = exact == 1 ? 0 : 32,
                                                    .seed = draw,
                                                    .normalize = false}) /
                                     kDraws;
      }
    }
    automatic += percent_right(context, sample, "auto", {.normalize = false}) / kDraws;
  }
  for (const auto& [name, percents] : expected) {
    EXPECT_NEAR(found[name][0], percents[0], kPoints) << name;
    EXPECT_NEAR(found[name][1], percents[1], kPoints) << name;
    EXPECT_GT(automatic, found[name][1] - kPoints) << name;
  }
}

TEST(Accuracy, OnMnistSixesAndEights) {
  const auto images = real_data("t10k-images-idx3-ubyte.gz");
  const auto labels = real_data("t10k-labels-idx1-ubyte.gz");
  if (!images || !labels) GTEST_SKIP() << "MNIST is absent";
  expect_draws(normalised_classes(*images, *labels, {"6", "8"}), {{"linear", {81.9, 91.6}},
                                                                  {"step", {81.3, 92.8}},
                                                                  {"sign", {81.3, 92.8}},
                                                                  {"sin", {83.0, 92.8}},
                                                                  {"erf", {83.3, 92.6}},
                                                                  {"abs", {56.9, 57.0}},
                                                                  {"cos", {57.0, 57.2}},
                                                                  {"gauss", {56.9, 58.1}},
                                                                  {"relu", {77.8, 91.1}}});
}

TEST(Accuracy, OnEeg) {
  const auto signals = real_data("eeg_b_e.npy");
  const auto labels = real_data("eeg_b_e_labels.npy");
  if (!signals || !labels) GTEST_SKIP() << "the EEG recordings are absent";
  expect_draws(normalised_classes(*signals, *labels, {"0", "1"}), {{"linear", {66.3, 64.8}},
                                                                   {"step", {59.5, 67.8}},
                                                                   {"sign", {59.5, 67.8}},
                                                                   {"sin", {67.2, 68.7}},
                                                                   {"erf", {67.6, 67.8}},
                                                                   {"abs", {99.6, 100}},
                                                                   {"cos", {99.1, 100}},
                                                                   {"gauss", {99.8, 100}},
                                                                   {"relu", {82.5, 99.8}}});
}

}  // namespace
}  // namespace gramscope::test
