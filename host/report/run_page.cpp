// The reports of `pca` and `regression`.
#include <cmath>
#include <numeric>

#include "core/text.hpp"
#include "report/run_text.hpp"
#include "report/trajectory_charts.hpp"

namespace gramscope::detail {
namespace {

Axis time_axis(const PcaResult& result) {
  return {result.steps.empty() ? "Row" : "Training step", false, true};
}

std::vector<double> times_of(const PcaResult& result) {
  std::vector<double> times(result.steps.begin(), result.steps.end());
  if (!times.empty()) return times;
  times.resize(result.rows);
  std::iota(times.begin(), times.end(), 0);
  return times;
}

void add_spectrum(Page& page, const PcaResult& result) {
  const std::vector<double>& lengths = result.step_lengths;
  Chart chart = spectrum_axes();
  std::string caption = "The eigenvalues above the rounding floor.";
  if (const auto& test = result.verdict.random_walk; test && !test->eigenvalues.low.empty()) {
    chart.series.push_back(
        {"null band", Mark::band, 4, test->eigenvalues.high, {}, test->eigenvalues.low});
    caption += " The band holds 95% of random walks that take these same steps with random signs.";
  }
  chart.series.push_back({"measured", result.reliable_eigenvalues > 30 ? Mark::line : Mark::dots, 0,
                          reliable_spectrum(result)});
  if (!lengths.empty()) {
    const double square = std::inner_product(lengths.begin(), lengths.end(), lengths.begin(), 0.0) /
                          static_cast<double>(lengths.size());
    chart.series.push_back(
        {"ideal walk", Mark::dashed, kBlack, walk_spectrum(result.rows, square)});
    caption += " The ideal walk has the same mean squared step.";
  }
  page.figure("spectrum", chart, caption);
}

Table component_table(const PcaResult& result) {
  const auto& test = result.verdict.random_walk;
  Table table{{"Component", "Eigenvalue", "Explained", "Cosine content"}, {}, 0};
  if (test)
    table.columns.insert(table.columns.end(), {"A random walk's eigenvalue", "Its cosine content"});
  for (Index k = 0; k < std::min<Index>(result.scores.cols(), 20); ++k) {
    auto& row = table.rows.emplace_back(
        std::vector{std::to_string(k + 1), fmt::format("{:.6g}", result.eigenvalues[k]),
                    percent(result.explained_variance_ratio[k]),
                    fmt::format("{:.3f}", result.cosine_content[k])});
    if (!test || k >= std::ssize(test->eigenvalues.low)) continue;
    row.push_back(
        fmt::format("{:.4g} to {:.4g}", test->eigenvalues.low[k], test->eigenvalues.high[k]));
    row.push_back(
        fmt::format("{:.3f} to {:.3f}", test->cosine_content.low[k], test->cosine_content.high[k]));
  }
  return table;
}

void add_components(Page& page, const PcaResult& result, const Matrix& expected,
                    const std::string& source) {
  page.heading("Components");
  add_spectrum(page, result);
  page.figure("scores",
              scores_chart(result.scores, expected, source, time_axis(result), times_of(result)),
              "The rows along their first components.");
  if (result.scores.cols() > 1) {
    page.figure("tableau", tableau_of(result.scores, "Measured"),
                "The rows in the plane of each two components.");
    if (expected.cols() > 1) {
      page.figure("tableau_predicted", tableau_of(expected, "For comparison: " + source),
                  "Any long walk in many dimensions gives smooth curves like these, so a likeness "
                  "proves little.");
    }
  }
  page.table(component_table(result));
}

void add_motion(Page& page, const PcaResult& result, std::optional<double> decay) {
  if (result.step_lengths.empty()) return;
  const std::vector<double> times = times_of(result);
  std::vector<double> unrelated{0};
  for (const double length : result.step_lengths)
    unrelated.push_back(std::hypot(unrelated.back(), length));
  Chart distance{time_axis(result),
                 {"Distance from the start"},
                 {{"measured", Mark::line, 0, result.start_distances, times},
                  {"independent steps", Mark::dashed, kBlack, unrelated, times}}};
  std::string caption =
      "A run that heads somewhere rises above the dashed line, and a confined one falls below it.";
  if (const auto& fit = result.verdict.fit; fit && fit->critical_radius) {
    const double radius = *fit->critical_radius * fit->noise;
    distance.series.push_back(
        {fmt::format("critical radius, {:.3g}", radius), Mark::level, 1, {radius}});
    caption += fmt::format(
        " The fitted model settles at the critical radius from its minimum, and so {:.3g} from the "
        "start.",
        std::hypot(radius, fit->start_distance.value_or(0) * fit->noise));
  }
  page.heading("Motion");
  page.figure("distance", distance, caption);
  page.figure(
      "steps",
      decay_chart(result.step_lengths, {times.begin() + 1, times.end()}, decay, time_axis(result)),
      "The distance from each row to the one before.");
  if (const auto& test = result.verdict.random_walk) {
    page.figure("lags", lag_chart(test->lag_cosines),
                "Momentum and drift make steps agree, and confinement makes them oppose. Long lags "
                "rest on few pairs.");
  }
}

void add_layers(Page& page, const std::vector<Layer>& layers) {
  if (layers.empty()) return;
  Table table{{"Layer", "Model", "Parameters", "Variance", "Motion", "p"}, {}, 2};
  for (const Layer& layer : layers) {
    table.rows.push_back({layer.name, describe_model(layer.verdict), format_count(layer.dims),
                          percent(layer.variance_share), percent(layer.motion_share),
                          describe_p_value(layer.verdict)});
  }
  page.heading("Layers");
  page.table(table);
}

}  // namespace

Page page_of(const PcaResult& result) {
  Page page(describe_input(result));
  std::vector<std::string> sentences = result.verdict.sentences;
  sentences.push_back(describe_shares(result));
  page.finding(sentences, result.run.warnings);
  add_components(page, result, result.options.verdict ? cosines_like(result) : Matrix(),
                 "a random walk");
  add_motion(page, result,
             result.verdict.fit ? std::optional(result.verdict.fit->decay) : std::nullopt);
  add_layers(page, result.layers);
  page.footer(result.run);
  return page;
}

Page page_of(const RegressionResult& result) {
  Page page(describe_regression(result.regression));
  page.finding(compare_with_walk(result), result.run.warnings);
  add_components(page, result, result.decayed_walk.scores, "the decayed walk");
  add_motion(page, result, result.decay);
  page.footer(result.run);
  return page;
}

}  // namespace gramscope::detail
