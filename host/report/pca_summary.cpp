// What `simulate` and `pca` print.
#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "gramscope/results.hpp"
#include "report/run_text.hpp"

namespace gramscope {
namespace {

using namespace detail;

Index rows_shown(const Components& result) { return std::min<Index>(result.scores.cols(), 20); }

std::string describe_reliability(const Components& result) {
  return fmt::format("{} of {} reliable, to {:.0e} of their size.\n",
                     format_count(result.reliable_eigenvalues),
                     counted(std::ssize(result.eigenvalues), "eigenvalue"), result.error_bound);
}

std::string describe_order(const PcaResult& result) {
  constexpr std::size_t kEachEnd = 4;
  const std::vector<std::string>& names = result.row_names;
  std::string order;
  for (std::size_t row = 0; row < names.size(); ++row) {
    const bool hidden =
        names.size() > 3 * kEachEnd && row >= kEachEnd && row < names.size() - kEachEnd;
    if (hidden && row > kEachEnd) continue;
    order += (row == 0 ? "Order: " : ", ") + (hidden ? "..." : printable(names[row]));
  }
  if (!result.steps.empty()) {
    order += fmt::format("{}teps {} to {}", order.empty() ? "S" : "; s", result.steps.front(),
                         result.steps.back());
  }
  return order.empty() ? "" : order + "\n";
}

std::string describe_table(const PcaResult& result) {
  const auto& test = result.verdict.random_walk;
  std::string text = fmt::format("   k    eigenvalue   explained   cosine content{}\n",
                                 test ? "   a random walk's eigenvalue   and cosine content" : "");
  for (Index k = 0; k < rows_shown(result); ++k) {
    text += fmt::format("{:4}  {:12.6g}  {:9.2f}%  {:15.3f}", k + 1, result.eigenvalues[k],
                        100 * result.explained_variance_ratio[k], result.cosine_content[k]);
    if (test && k < std::ssize(test->eigenvalues.low)) {
      text += fmt::format("   {:>11.4g} to {:<11.4g}   {:9.3f} to {:.3f}", test->eigenvalues.low[k],
                          test->eigenvalues.high[k], test->cosine_content.low[k],
                          test->cosine_content.high[k]);
    }
    text += "\n";
  }
  return text;
}

std::string describe_layers(const std::vector<Layer>& layers) {
  if (layers.empty()) return "";
  std::string text =
      fmt::format("\n  {:<30} {:>13} {:>9} {:>9}  {:<12} {:>6} {:>8}  model\n", "layer",
                  "parameters", "variance", "motion", "finding", "ratio", "p");
  for (const Layer& layer : layers) {
    text += fmt::format("  {:<30} {:>13} {:8.2f}% {:8.2f}%  {:<12} {:>6} {:>8}  {}\n",
                        printable(layer.name), format_count(layer.dims), 100 * layer.variance_share,
                        100 * layer.motion_share, describe_finding(layer.verdict),
                        describe_ratio(layer.verdict), describe_p_value(layer.verdict),
                        describe_model(layer.verdict));
  }
  return text;
}

}  // namespace

std::string summary(const PcaResult& result) {
  std::string text = describe_input(result) + "\n" + describe_order(result) + "\n";
  for (const std::string& sentence : result.verdict.sentences) text += wrapped(sentence);
  if (result.verdict.fit && result.verdict.fit->adequate)
    text += "Model: " + result.verdict.fit->model + ".\n";
  text += (result.verdict.sentences.empty() ? "" : "\n") + describe_table(result);
  text += fmt::format("\nTotal variance {:.6g}; ", result.total_variance) +
          describe_reliability(result);
  if (result.scores.cols() >= 2 && result.total_variance > 0) {
    text += fmt::format(
        "Rows lie up to {:.3g} from the plane of the first two components, and typically {:.3g} "
        "from their mean.\n",
        std::ranges::max(result.plane_distance),
        std::sqrt(result.total_variance / static_cast<double>(result.rows)));
  }
  return text + describe_layers(result.layers) + describe_run(result.run);
}

std::string summary(const SimulationResult& result) {
  const Prediction& theory = result.prediction;
  std::string text = describe_walk(result.walk) + "\n\n";
  text += "      ------------ eigenvalue ------------  ---- explained ----  -- cosine content --\n";
  text += "   k    measured    predicted      large n  measured  predicted   measured  predicted\n";
  for (Index k = 0; k < rows_shown(result); ++k) {
    const std::string asymptotic = theory.asymptotic_eigenvalues.empty()
                                       ? "-"
                                       : fmt::format("{:.6g}", theory.asymptotic_eigenvalues[k]);
    text += fmt::format("{:4} {:11.6g} {:12.6g} {:>12} {:8.2f}% {:9.2f}% {:10.3f} {:10.3f}\n",
                        k + 1, result.eigenvalues[k], theory.eigenvalues[k], asymptotic,
                        100 * result.explained_variance_ratio[k],
                        100 * theory.explained_variance_ratio[k], result.cosine_content[k],
                        theory.cosine_content[k]);
  }
  text += fmt::format("\nTotal variance {:.6g}, predicted {:.6g}; ", result.total_variance,
                      theory.total_variance);
  text += describe_reliability(result);
  if (theory.critical_radius) text += wrapped(describe_settling(result));
  text += fmt::format(
      "It ends {:.4g} from the origin (predicted {:.4g}), and its average {:.4g} ({:.4g}).\n",
      result.motion.origin_distances.back(), theory.motion.origin_distances.back(),
      result.motion.average_distances.back(), theory.motion.average_distances.back());
  return text + describe_run(result.run);
}

std::string summary(const RegressionResult& result) {
  std::string text = describe_regression(result.regression) + "\n\n";
  for (const std::string& sentence : compare_with_walk(result)) text += wrapped(sentence);
  return text + "\n" + describe_table(result) + describe_run(result.run);
}

}  // namespace gramscope
