#include "report/run_text.hpp"

#include <cmath>

#include "core/text.hpp"
#include "walk/derived.hpp"
#include "walk/process.hpp"

namespace gramscope::detail {

std::string wrapped(std::string paragraph) {
  constexpr std::size_t kColumns = 100;
  paragraph = escape_controls(paragraph);
  for (std::size_t start = 0; paragraph.size() - start > kColumns;) {
    const std::size_t space = paragraph.rfind(' ', start + kColumns);
    if (space == std::string::npos || space < start) break;
    paragraph[space] = '\n';
    start = space + 1;
  }
  return paragraph + "\n";
}

std::string percent(double share) { return fmt::format("{:.2f}%", 100 * share); }

std::string describe_times(const RunInfo& run) {
  std::string stages;
  double total = 0;
  for (const Timing& timing : run.timings) {
    stages += fmt::format("{}{} {:.2f}", stages.empty() ? "" : ", ", timing.stage, timing.seconds);
    total += timing.seconds;
  }
  return fmt::format("Ran on {} with {} in {:.2f} s ({}).", run.device,
                     counted(run.threads, "thread"), total, stages);
}

std::string describe_run(const RunInfo& run) {
  std::string text = "\n";
  for (const std::string& note : run.notes) text += "Note: " + escape_controls(note) + ".\n";
  return text + describe_times(run) + "\n";
}

std::string describe_walk(const Walk& walk) {
  std::string settings;
  for (const auto& [name, value] : {std::pair{"alpha", walk.alpha},
                                    {"momentum", walk.momentum},
                                    {"drift", walk.drift},
                                    {"decay", walk.decay},
                                    {"start at", walk.start}}) {
    if (value != 0) settings += fmt::format("{} {:g}, ", name, value);
  }
  if (walk.start_on_sphere) settings += "start on the sphere, ";
  if (has_curvatures(walk)) settings += fmt::format("{} curvatures, ", name_of(walk.curvatures));
  if (walk.noise.law != NoiseLaw::gaussian)
    settings += fmt::format("{} noise, ", name_of(walk.noise.law));
  if (has_full_covariance(walk) || !walk.noise.variances.empty()) {
    settings += fmt::format("{} covariance, ", covariance_name(walk.noise));
  }
  if (walk.method == Method::wishart) settings += "a Wishart draw, ";
  if (walk.repeat > 0) settings += fmt::format("repeat {}, ", walk.repeat);
  return fmt::format("A walk of {} in {} ({}seed {})", counted(walk.steps, "step"),
                     counted(walk.dims, "dimension"), settings, walk.seed);
}

std::string describe_settling(const SimulationResult& result) {
  const std::optional<double> radius = result.prediction.critical_radius;
  if (!radius) return "";
  std::string text =
      fmt::format("The walk settles at r_c = {:.4g} from the minimum; n_c = {:.4g} steps.", *radius,
                  *radius * *radius);
  if (const auto exponent = log10_return_probability(result)) {
    text += fmt::format(" Its chance of then lying within half that radius is {}.",
                        *exponent > -300 ? fmt::format("{:.2g}", std::pow(10.0, *exponent))
                                         : fmt::format("10^{:.0f}", *exponent));
  }
  return text;
}

std::string describe_input(const PcaResult& result) {
  return fmt::format("PCA of {}: {} in {}", escape_controls(result.input),
                     counted(result.rows, "row"), counted(result.dims, "dimension"));
}

std::string describe_model(const Verdict& verdict) {
  if (!verdict.fit) return verdict.withheld;
  return verdict.fit->adequate ? verdict.fit->model : "none fits";
}

std::string describe_finding(const Verdict& verdict) {
  if (!verdict.long_range) return "-";
  return verdict.long_range->decay_explains ? "weight decay"
                                            : std::string(name_of(verdict.long_range->finding));
}

std::string describe_ratio(const Verdict& verdict) {
  return verdict.long_range && verdict.long_range->p_value
             ? fmt::format("{:.2f}", *verdict.long_range->travel_ratio)
             : "-";
}

std::string describe_p_value(const Verdict& verdict) {
  return verdict.long_range && verdict.long_range->p_value
             ? fmt::format("{:.2g}", *verdict.long_range->p_value)
             : "-";
}

std::string describe_regression(const Regression& regression) {
  return fmt::format("A linear regression of {} in {} (batch {}, rate {:.4g}, seed {})",
                     counted(regression.steps, "step"), counted(regression.dims, "dimension"),
                     regression.batch, regression.rate, regression.seed);
}

std::vector<std::string> compare_with_walk(const RegressionResult& result) {
  const SimulationResult& walk = result.decayed_walk;
  return {
      fmt::format("The steps decay at a rate of {:.4g}, against {:.4g} predicted.", result.decay,
                  result.predicted_decay),
      fmt::format(
          "The first component explains {} of the variance, against {} in a walk that decays "
          "alike. The squared cosine between their scores is {:.4f}.",
          percent(result.explained_variance_ratio[0]), percent(walk.explained_variance_ratio[0]),
          score_overlap(result.scores, walk.scores, 0))};
}

}  // namespace gramscope::detail
