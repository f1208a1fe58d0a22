// The first paper's linear model without biases, trained by SGD on raw pixels.
#include <cmath>
#include <map>
#include <random>

#include "core/job.hpp"
#include "core/text.hpp"
#include "report/trajectory_charts.hpp"
#include "reproduce/data_sets.hpp"
#include "reproduce/experiment.hpp"

namespace gramscope::detail {
namespace {

constexpr Index kBatch = 128;
constexpr double kRate = 1e-5;

/// Softmax regression. Its steps are too small to be worth a device's while.
class Classifier {
 public:
  Classifier(Backend& host, const Samples& training) : host_(host), batch_(kBatch, training.dims) {
    for (const std::string& label : training.labels) classes_.emplace(label, std::ssize(classes_));
    weights_ = Matrix(std::ssize(classes_), training.dims);
  }

  const Matrix& weights() const { return weights_; }

  void step(const Samples& samples, std::mt19937_64& random) {
    std::vector<Index> rows(kBatch);
    for (Index& row : rows) row = static_cast<Index>(random() % samples.labels.size());
    Matrix errors = logits(samples, rows);
    for (Index at = 0; at < kBatch; ++at) {
      const std::span row(&errors(at, 0), errors.cols());
      const double largest = std::ranges::max(row);
      double sum = 0;
      for (double& value : row) sum += value = std::exp(value - largest);
      for (double& value : row) value /= sum;
      row[classes_.at(samples.labels[rows[at]])] -= 1;
    }
    host_.gemm(-kRate / kBatch, errors.view(), Transpose::yes, batch_.view(), Transpose::no, 1,
               weights_.view());
  }

  double percent_right(const Samples& samples) {
    double right = 0;
    for (Index row = 0; row < samples.count(); ++row) {
      const Matrix scores = logits(samples, {row});
      const auto truth = classes_.find(samples.labels[row]);
      const Index guess =
          std::max_element(scores.data(), scores.data() + scores.cols()) - scores.data();
      right += truth != classes_.end() && truth->second == guess ? 1 : 0;
    }
    return 100 * right / static_cast<double>(samples.count());
  }

 private:
  Matrix logits(const Samples& samples, const std::vector<Index>& rows) {
    for (Index at = 0; at < std::ssize(rows); ++at)
      std::copy_n(samples.row(rows[at]), samples.dims, &batch_(at, 0));
    Matrix result(std::ssize(rows), weights_.rows());
    host_.product(rows_of(batch_.view(), 0, result.rows()), weights_.view(), {}, result.view());
    return result;
  }

  Backend& host_;
  std::map<std::string, Index> classes_;
  Matrix weights_;
  Matrix batch_;
};

struct Window {
  std::string name;
  Index first;
  Index every;
  Matrix weights = {};
};

/// Fills the windows, and returns the accuracy and that of guessing, in percent.
std::pair<double, double> train(ExperimentContext& lab, const ImageSet& set, Index steps,
                                Index rows, std::span<Window> windows) {
  Job job(lab.context);
  Classifier classifier(job.host(), set.training);
  const Index dims = classifier.weights().rows() * classifier.weights().cols();
  job.budget.reserve_on_host(bytes_of(std::ssize(windows) * rows, dims),
                             "the classifier's weights");
  for (Window& window : windows) window.weights = Matrix(rows, dims);
  job.progress.begin("training");
  std::mt19937_64 random(lab.options.seed);
  for (Index step = 0; step < steps; ++step) {
    classifier.step(set.training, random);
    for (Window& window : windows) {
      const Index since = step - window.first;
      if (since < 0 || since % window.every != 0 || since / window.every >= rows) continue;
      std::copy_n(classifier.weights().data(), dims, &window.weights(since / window.every, 0));
    }
    job.progress.report(step + 1, steps);
  }
  return {classifier.percent_right(set.test.count() > 0 ? set.test : set.training),
          100 / static_cast<double>(classifier.weights().rows())};
}

}  // namespace

void linear_classifier(ExperimentContext& lab) {
  const ImageSet set = read_images(lab.options.images);
  const bool cifar = set.name == "CIFAR-10";
  const Index steps = lab.sized(10'000, 2000);
  const Index rows = steps / 10;
  std::array<Window, 4> windows{{{"early", 0, 1},
                                 {"middle", (steps - rows) / 2, 1},
                                 {"late", steps - rows, 1},
                                 {"whole", 0, 10}}};
  const auto [accuracy, chance] = train(lab, set, steps, rows, windows);
  lab.gallery.paragraph(
      fmt::format("Trained for {} on {} of {}{}, with batches of {} and a rate of {:g}.",
                  counted(steps, "step"), counted(set.training.count(), "image"), set.name,
                  cifar ? "" : ", in place of the paper's CIFAR-10", kBatch, kRate));
  lab.expect_between(set.test.count() > 0 ? "test accuracy, %" : "training accuracy, %",
                     {cifar ? std::optional(29.1) : std::nullopt}, accuracy, 1.5 * chance, 100);

  Chart spectra = spectrum_axes("Explained variance ratio");
  std::vector<PcaResult> results;
  for (const Window& window : windows) {
    const PcaResult& result = results.emplace_back(
        pca(lab.context, window.weights.view(), {.components = 5, .seed = lab.options.seed}));
    spectra.series.push_back({window.name, Mark::line, static_cast<int>(results.size()) - 1,
                              reliable_spectrum(result, 1 / result.total_variance)});
  }
  spectra.series.push_back({"walk", Mark::dashed, kBlack,
                            walk_spectrum(rows, 6 / static_cast<double>(rows * rows - 1))});
  lab.gallery.figure("figure3", spectra,
                     fmt::format("The first, middle and last {} steps, and every tenth of all.",
                                 format_count(rows)));
  for (std::size_t at = 0; at < windows.size(); ++at) {
    const std::vector<std::string>& verdict = results[at].verdict.sentences;
    lab.gallery.figure("figure12_" + windows[at].name,
                       pairs_plot(results[at].scores, "Window: " + windows[at].name),
                       verdict.empty() ? "" : verdict[0]);
  }
  // The paper finds the start more directed than a walk, and the spectrum flatter later on.
  const double early = results[0].explained_variance_ratio[0];
  lab.expect_between("early share of the first, above a walk's", {}, early, 0.608, 1);
  lab.expect_between("late share of the first, below the early one", {},
                     results[2].explained_variance_ratio[0], 0, early);
}

}  // namespace gramscope::detail
