// What `simulate` and `pca` print.
#include <algorithm>

#include "core/text.hpp"
#include "gramscope/results.hpp"
#include "report/run_text.hpp"

namespace gramscope {
namespace {

using namespace detail;

Index rows_shown(const Components& result) { return std::min<Index>(result.scores.cols(), 20); }

std::string describe_walk(const Walk& walk) {
  std::string settings;
  for (const auto& [name, value] : {std::pair{"alpha", walk.alpha},
                                    {"momentum", walk.momentum},
                                    {"drift", walk.drift},
                                    {"decay", walk.decay}}) {
    if (value != 0) settings += fmt::format("{} {:g}, ", name, value);
  }
  return fmt::format("A walk of {} in {} ({}seed {})", counted(walk.steps, "step"),
                     counted(walk.dims, "dimension"), settings, walk.seed);
}

std::string describe_reliability(const Components& result) {
  return fmt::format("{} of {} above the rounding floor.\n",
                     format_count(result.reliable_eigenvalues),
                     counted(std::ssize(result.eigenvalues), "eigenvalue"));
}

}  // namespace

std::string summary(const PcaResult& result) {
  std::string text = fmt::format("PCA of {}: {} in {}\n\n", result.input,
                                 counted(result.rows, "row"), counted(result.dims, "dimension"));
  text += "   k    eigenvalue   explained   cosine content\n";
  for (Index k = 0; k < rows_shown(result); ++k) {
    text += fmt::format("{:4}  {:12.6g}  {:9.2f}%  {:15.3f}\n", k + 1, result.eigenvalues[k],
                        100 * result.explained_variance_ratio[k], result.cosine_content[k]);
  }
  text += fmt::format("\nTotal variance {:.6g}; ", result.total_variance);
  return text + describe_reliability(result) + describe_run(result.run);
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
  if (const auto radius = theory.critical_radius) {
    text += fmt::format("The walk settles at r_c = {:.4g} from the minimum; n_c = {:.4g} steps.\n",
                        *radius, *radius * *radius);
  }
  return text + describe_run(result.run);
}

}  // namespace gramscope
