// What `kernel`, `cluster` and `mixture` print.
#include "core/text.hpp"
#include "features/derived.hpp"
#include "gramscope/results.hpp"
#include "report/run_text.hpp"

namespace gramscope {
namespace {

using namespace detail;

std::string describe(const ClassStatistics& statistics) {
  return fmt::format(
      "The classes differ in means by ‖MᵀM‖ = {:.4g}, and in covariances by ‖ttᵀ + 2S‖ = {:.4g}.",
      statistics.mean_separation, statistics.covariance_separation);
}

std::string describe_features(Index features) {
  return features == 0 ? "exact" : "from " + counted(features, "random feature");
}

}  // namespace

std::string summary(const KernelResult& result) {
  const MatrixView first = result.kernels.at(0).matrix;
  const Index batch = result.options.batch;
  std::string text = fmt::format(
      "Kernel of {}{}: {}{} × {}, {}; mean squared norm τ = {:.6g}\n\n",
      escape_controls(result.input),
      result.against.empty() ? "" : " against " + escape_controls(result.against),
      batch > 1 ? format_count(batch) + " sets of " : "", format_count(first.rows / batch),
      format_count(first.cols), describe_features(result.options.features), result.tau);
  text += fmt::format("  {:<22} {:>11} {:>11} {:>11}\n", "activation", "d0", "d1", "d2");
  for (const KernelOutput& output : result.kernels) {
    text += fmt::format("  {:<22}", output.activation.name());
    if (const auto weights = coefficients_if_defined(output.activation, result.tau)) {
      text += fmt::format(" {:11.4g} {:11.4g} {:11.4g}  {}", weights->d0, weights->d1, weights->d2,
                          name_of(weights->orientation));
    }
    text += "\n";
  }
  return text + describe_run(result.run);
}

std::string detail::describe_input(const ClusterResult& result) {
  return fmt::format("Clusters of {}: {} in {}", escape_controls(result.input),
                     counted(std::ssize(result.rows), "row"), counted(result.dims, "dimension"));
}

std::vector<std::string> detail::describe_clusters(const ClusterResult& result) {
  std::vector<std::string> sizes;
  for (const Index size : cluster_sizes(result)) sizes.push_back(std::to_string(size));
  std::vector<std::string> sentences{"Cluster sizes: " + listing(sizes) + "."};
  if (const auto& evaluation = result.evaluation) {
    sentences.push_back(fmt::format("Accuracy {:.1f}% against {} classes.",
                                    100 * evaluation->accuracy, evaluation->classes.size()));
    if (evaluation->statistics) sentences.push_back(describe(*evaluation->statistics));
  }
  sentences.push_back(fmt::format("Activation {}{}{}.", result.activation.name(),
                                  result.reason.empty() ? "" : ": ", result.reason));
  sentences.push_back(fmt::format("The kernel is {}{}, and k-means used {}.",
                                  describe_features(result.options.features),
                                  result.tiled ? ", was recomputed in tiles" : "",
                                  counted(result.eigenvectors.cols(), "eigenvector")));
  return sentences;
}

std::string summary(const ClusterResult& result) {
  std::string text = describe_input(result) + "\n\n";
  for (const std::string& sentence : describe_clusters(result)) text += wrapped(sentence);
  return text + describe_run(result.run);
}

std::string summary(const MixtureSample& result) {
  return fmt::format("A Gaussian mixture of {} in {}\n\n", counted(result.data.rows(), "row"),
                     counted(result.data.cols(), "dimension")) +
         describe(result.statistics) + "\n" + describe_run(result.run);
}

}  // namespace gramscope
