// The report of `simulate`.
#include <algorithm>
#include <cmath>

#include "core/options.hpp"
#include "core/text.hpp"
#include "report/run_text.hpp"
#include "report/trajectory_charts.hpp"
#include "walk/process.hpp"

namespace gramscope::detail {
namespace {

std::vector<std::string> finding_of(const SimulationResult& result) {
  const Prediction& theory = result.prediction;
  double gap = 0;
  const Index compared = std::min(std::ssize(theory.eigenvalues), result.reliable_eigenvalues);
  for (Index k = 0; k < compared; ++k)
    gap = std::max(gap, std::abs(result.eigenvalues[k] / theory.eigenvalues[k] - 1));
  std::vector<std::string> sentences{
      describe_shares(result) + fmt::format(" Theory predicts {:.1f}% for the first.",
                                            100 * theory.explained_variance_ratio[0]),
      fmt::format(
          "The spectrum is within {:.2g}% of the prediction for infinitely many dimensions, over "
          "the first {}. The first component has a cosine content of {:.3f}, against {:.3f} "
          "predicted.",
          100 * gap, counted(compared, "eigenvalue"), result.cosine_content[0],
          theory.cosine_content[0])};
  if (const std::string settling = describe_settling(result); !settling.empty())
    sentences.push_back(settling);
  return sentences;
}

/// An eigenvalue that stands apart is its prediction times χ²/d, a Wishart matrix of one entry.
NullBand separate_band(const SimulationResult& result) {
  const Walk& walk = result.walk;
  const std::vector<double>& values = result.prediction.eigenvalues;
  const double spread = 1.96 * std::sqrt(2 / static_cast<double>(walk.dims));
  NullBand band;
  if (!why_not_wishart(walk).empty() || walk.drift != 0 || walk.start != 0 || walk.start_on_sphere)
    return band;
  for (std::size_t k = 0; k + 1 < values.size() && values[k + 1] < values[k] * (1 - 2 * spread);
       ++k) {
    band.low.push_back(values[k] * (1 - spread));
    band.high.push_back(values[k] * (1 + spread));
  }
  return band;
}

/// The band is too narrow to see beside a spectrum of many decades.
void add_ratios(Page& page, const SimulationResult& result, const NullBand& band,
                const std::vector<double>& predicted) {
  const bool drawn = !band.median.empty();
  const std::vector<double>& expected = drawn ? band.median : predicted;
  const auto ratios = [&](std::vector<double> values) {
    values.resize(
        std::min({std::ssize(values), std::ssize(expected), result.reliable_eigenvalues}));
    std::ranges::transform(values, expected, values.begin(), std::divides());
    return values;
  };
  page.figure(
      "spectrum_ratio",
      Chart{{"Component", true, true},
            {drawn ? "Eigenvalue over the band's median" : "Eigenvalue over its prediction"},
            {{band.low.size() > 1 ? "band at this dimension" : "",
              Mark::band,
              4,
              ratios(band.high),
              {},
              ratios(band.low)},
             {"", Mark::level, kBlack, {1}},
             {"measured", expected.size() > 30 || drawn ? Mark::line : Mark::dots, 0,
              ratios(result.eigenvalues)}}},
      "The same as ratios.");
}

/// The spectrum at the walk's own dimension, or nothing where the limit is within 1% of it.
std::vector<double> finite_where_different(const SimulationResult& result,
                                           std::vector<double> finite) {
  finite.resize(std::min(std::ssize(finite), result.reliable_eigenvalues));
  std::erase(finite, 0);
  const Prediction& limit = result.prediction;
  for (std::size_t k = 0; k < finite.size(); ++k) {
    const std::vector<double>& known =
        k < limit.eigenvalues.size() ? limit.eigenvalues : limit.asymptotic_eigenvalues;
    if (k >= known.size() || std::abs(known[k] / finite[k] - 1) > 0.01) return finite;
  }
  return {};
}

void add_spectrum(Page& page, const SimulationResult& result, const std::vector<double>& finite) {
  const Index draws = result.options.band_draws;
  const NullBand band = draws > 0 ? result.band : separate_band(result);
  Chart chart = spectrum_axes();
  std::string caption =
      "The eigenvalues above the rounding floor, and theory for " +
      (finite.empty() ? "infinitely many dimensions" : counted(result.walk.dims, "dimension")) +
      ".";
  if (band.low.size() > 1) {
    const auto shown = std::min(std::ssize(band.low), result.reliable_eigenvalues);
    chart.series.push_back({"band at this dimension",
                            Mark::band,
                            4,
                            {band.high.begin(), band.high.begin() + shown},
                            {},
                            {band.low.begin(), band.low.begin() + shown}});
    caption += draws > 0 ? fmt::format(" The band is that of {}.", counted(draws, "Wishart draw"))
                         : " The 95% band covers those that stand apart.";
  }
  if (draws == 0 && why_not_wishart(result.walk).empty())
    caption += " " + option::band(39) + " draws a band for all of them.";
  chart.series.push_back({"measured", Mark::line, 0, reliable_spectrum(result)});
  if (finite.empty()) {
    if (const auto& large_n = result.prediction.asymptotic_eigenvalues; !large_n.empty())
      chart.series.push_back({"large-n formula", Mark::dashed, kBlack, large_n});
    chart.series.push_back({"exact prediction", Mark::dots, 1, result.prediction.eigenvalues});
  } else {
    chart.series.push_back({"prediction at this dimension", Mark::dashed, kBlack, finite});
  }
  page.figure("spectrum", chart, caption);
  add_ratios(page, result, band, finite.empty() ? result.prediction.eigenvalues : finite);
}

Chart against_prediction(const Axis& x, const Axis& y, const std::vector<double>& measured,
                         const std::vector<double>& predicted) {
  return {x,
          y,
          {{"measured", Mark::line, 0, measured}, {"predicted", Mark::dashed, kBlack, predicted}}};
}

void add_motion(Page& page, const SimulationResult& result) {
  const Axis time{"Step", false, true};
  const Motion& theory = result.prediction.motion;
  Chart distance = against_prediction(time, {"Distance from the origin"},
                                      result.motion.origin_distances, theory.origin_distances);
  Chart average =
      against_prediction({"Steps averaged", true, true}, {"Distance of the average", true},
                         result.motion.average_distances, theory.average_distances);
  if (const auto radius = result.prediction.critical_radius) {
    distance.series.push_back(
        {fmt::format("critical radius, {:.4g}", *radius), Mark::level, 1, {*radius}});
    average.series.push_back({fmt::format("critical steps, {:.4g}", *radius * *radius),
                              Mark::post,
                              1,
                              {},
                              {*radius * *radius}});
  }
  page.heading("Motion");
  page.figure("distance", distance,
              "The distance from the origin, where any potential has its minimum.");
  page.figure("average", average, "How far the mean of all positions so far lies from the origin.");
  page.figure("steps",
              against_prediction(time, {"Step length", true}, result.motion.step_lengths,
                                 theory.step_lengths),
              "The length of each step.");
  if (result.lag_cosines.empty()) return;
  page.figure("lags", lag_chart(result.lag_cosines),
              "Momentum and drift make steps agree, and a potential makes them oppose.");
}

}  // namespace

Page page_of(const SimulationResult& result) { return page_of(result, finite_eigenvalues(result)); }

Page page_of(const SimulationResult& result, const std::vector<double>& finite) {
  const Prediction& theory = result.prediction;
  Page page(describe_walk(result.walk));
  page.finding(finding_of(result), result.run.warnings);
  page.heading("Components");
  add_spectrum(page, result, finite_where_different(result, finite));
  if (result.scores.cols() > 1) {
    page.figure("tableau", pairs_plot(result.scores, "Measured"),
                "The walk in the plane of each two components.");
    page.figure("tableau_predicted", pairs_plot(theory.scores, "Predicted"),
                "The same from theory. For a plain walk these are Lissajous curves.");
  }
  page.figure("scores",
              scores_chart(result.scores, theory.scores, "predicted", {"Step", false, true}),
              "The walk along its first components. For a plain walk they are cosines.");
  Table table{{"Component", "Eigenvalue", "Predicted", "Explained", "Predicted", "Cosine content",
               "Predicted"},
              {},
              0};
  for (Index k = 0; k < std::min<Index>(result.scores.cols(), 20); ++k) {
    table.rows.push_back({std::to_string(k + 1), fmt::format("{:.6g}", result.eigenvalues[k]),
                          fmt::format("{:.6g}", theory.eigenvalues[k]),
                          percent(result.explained_variance_ratio[k]),
                          percent(theory.explained_variance_ratio[k]),
                          fmt::format("{:.3f}", result.cosine_content[k]),
                          fmt::format("{:.3f}", theory.cosine_content[k])});
  }
  page.table(table);
  add_motion(page, result);
  page.footer(result.run);
  return page;
}

}  // namespace gramscope::detail
