// The report and the printed summary of a sweep.
#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "report/run_text.hpp"
#include "report/trajectory_charts.hpp"

namespace gramscope::detail {
namespace {

constexpr std::array kSwept{"steps", "dims", "alpha", "momentum", "drift", "decay"};

std::array<double, kSwept.size()> swept_values(const Walk& walk) {
  return {static_cast<double>(walk.steps),
          static_cast<double>(walk.dims),
          walk.alpha,
          walk.momentum,
          walk.drift,
          walk.decay};
}

std::vector<std::size_t> varied_in(const SweepResult& result) {
  std::vector<std::size_t> varied;
  for (std::size_t at = 0; at < kSwept.size(); ++at) {
    if (std::ranges::any_of(result.ensembles, [&](const Ensemble& ensemble) {
          return swept_values(ensemble.walk)[at] != swept_values(result.ensembles[0].walk)[at];
        })) {
      varied.push_back(at);
    }
  }
  return varied;
}

/// By what sets each apart.
std::vector<std::string> setting_names(const SweepResult& result) {
  const std::vector<std::size_t> varied = varied_in(result);
  std::vector<std::string> names;
  for (const Ensemble& ensemble : result.ensembles) {
    std::string name;
    for (const std::size_t at : varied) {
      name += fmt::format("{}{} {:.12g}", name.empty() ? "" : ", ", kSwept[at],
                          swept_values(ensemble.walk)[at]);
    }
    names.push_back(name.empty() ? fmt::format("setting {}", names.size()) : name);
  }
  return names;
}

Index repeats_of(const SweepResult& result) { return result.ensembles.at(0).eigenvalues.rows(); }

std::string describe_sweep(const SweepResult& result) {
  return fmt::format("{} of {}", counted(repeats_of(result), "repeat"),
                     counted(std::ssize(result.ensembles), "setting"));
}

std::vector<std::string> sweep_finding(const SweepResult& result) {
  const std::vector<std::string> names = setting_names(result);
  const auto gap = [](const Ensemble& one) {
    return std::abs(one.means[0] / one.prediction.eigenvalues[0] - 1);
  };
  const auto worst = std::ranges::max_element(result.ensembles, {}, gap);
  return {fmt::format("The mean first eigenvalue is within {:.2g}% of the prediction for "
                      "infinitely many dimensions{}.",
                      100 * gap(*worst),
                      names.size() > 1
                          ? ", and furthest from it at " + names[worst - result.ensembles.begin()]
                          : ""),
          "The first setting: " + describe_walk(result.ensembles[0].walk) + "."};
}

Table first_eigenvalues(const SweepResult& result) {
  Table table{{"Setting", "Mean first eigenvalue", "2.5%", "97.5%", "Predicted", "Explained"}};
  for (const std::string& name : setting_names(result)) {
    const Ensemble& ensemble = result.ensembles[table.rows.size()];
    double total = 0;
    for (const double variance : ensemble.total_variances) total += variance;
    std::vector<std::string>& row = table.rows.emplace_back(1, name);
    for (const double value : {ensemble.means[0], ensemble.band.low[0], ensemble.band.high[0],
                               ensemble.prediction.eigenvalues[0]}) {
      row.push_back(fmt::format("{:.6g}", value));
    }
    row.push_back(percent(ensemble.means[0] * static_cast<double>(repeats_of(result)) / total));
  }
  return table;
}

/// With `relative`, over the prediction, since a band is too narrow to see across decades.
void add_ensemble(Chart& chart, const Ensemble& ensemble, const std::string& name, int colour,
                  bool relative) {
  const Prediction& theory = ensemble.prediction;
  const auto shown = [&](std::vector<double> values) {
    values.resize(std::min({std::ssize(values), ensemble.reliable_eigenvalues,
                            std::ssize(relative ? theory.eigenvalues : values)}));
    for (std::size_t k = 0; k < values.size() && relative; ++k) values[k] /= theory.eigenvalues[k];
    return values;
  };
  // Relative bands would all cover each other.
  if (ensemble.eigenvalues.rows() > 1 && (!relative || colour == 0)) {
    chart.series.push_back(
        {"", Mark::band, colour, shown(ensemble.band.high), {}, shown(ensemble.band.low)});
  }
  chart.series.push_back({name, Mark::line, colour, shown(ensemble.means)});
  std::vector<double> expected = theory.asymptotic_eigenvalues;
  expected.resize(std::max(expected.size(), theory.eigenvalues.size()));
  std::ranges::copy(theory.eigenvalues, expected.begin());
  chart.series.push_back({"", Mark::dashed, kBlack, shown(expected)});
}

/// The first eigenvalue against the one option that varies.
Chart trend_chart(const SweepResult& result, std::size_t option) {
  std::vector<const Ensemble*> order;
  order.reserve(result.ensembles.size());
  for (const Ensemble& ensemble : result.ensembles) order.push_back(&ensemble);
  std::ranges::sort(order, {},
                    [&](const Ensemble* one) { return swept_values(one->walk)[option]; });
  Series band{"", Mark::band}, mean{"mean", Mark::dots}, theory{"theory", Mark::dashed, kBlack};
  for (const Ensemble* ensemble : order) {
    band.x.push_back(swept_values(ensemble->walk)[option]);
    band.low.push_back(ensemble->band.low[0]);
    band.y.push_back(ensemble->band.high[0]);
    mean.y.push_back(ensemble->means[0]);
    theory.y.push_back(ensemble->prediction.eigenvalues[0]);
  }
  mean.x = theory.x = band.x;
  const bool decades = band.x.front() > 0 && band.x.back() >= 20 * band.x.front();
  return {{kSwept[option], decades}, {"First eigenvalue", true}, {band, mean, theory}};
}

}  // namespace

Page page_of(const SweepResult& result) {
  constexpr std::size_t kEachChart = 6;
  constexpr std::size_t kMostDrawn = 4 * kEachChart;
  const std::vector<std::string> names = setting_names(result);
  Page page(describe_sweep(result));
  page.finding(sweep_finding(result), result.run.warnings);
  page.heading("Spectra");
  for (std::size_t first = 0; first < std::min(names.size(), kMostDrawn); first += kEachChart) {
    for (const bool relative : {false, true}) {
      Chart chart = relative ? Chart{{"Component", false, true}, {"Measured over predicted"}}
                             : spectrum_axes();
      for (std::size_t at = first; at < std::min(names.size(), first + kEachChart); ++at) {
        add_ensemble(chart, result.ensembles[at], names[at], static_cast<int>(at - first),
                     relative);
      }
      chart.series.back().label = "theory";
      page.figure(
          fmt::format("{}_{}", relative ? "spectrum_ratio" : "spectrum", first / kEachChart + 1),
          chart,
          repeats_of(result) == 1 ? "One draw of each setting."
          : relative              ? "Means, and the middle 95% of the first setting's repeats."
                                  : "Means over the repeats, with their middle 95%.");
    }
  }
  if (names.size() > kMostDrawn) {
    page.paragraph(
        fmt::format("Only the first {} settings are drawn; summary.csv has all.", kMostDrawn));
  }
  page.heading("The first eigenvalue");
  if (const std::vector<std::size_t> varied = varied_in(result); varied.size() == 1) {
    page.figure("trend", trend_chart(result, varied[0]), "Across the sweep.");
  }
  page.table(first_eigenvalues(result));
  page.footer(result.run);
  return page;
}

}  // namespace gramscope::detail

namespace gramscope {

std::string summary(const SweepResult& result) {
  using namespace detail;
  std::string text = describe_sweep(result) + "\n\n";
  for (const std::string& sentence : sweep_finding(result)) text += wrapped(sentence);
  return text + "\n" + text_of(first_eigenvalues(result)) + describe_run(result.run);
}

}  // namespace gramscope
