#include "report/trajectory_charts.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace gramscope::detail {

std::vector<double> reliable_spectrum(const Components& result, double factor) {
  std::vector<double> values(result.reliable_eigenvalues);
  for (std::size_t k = 0; k < values.size(); ++k) values[k] = factor * result.eigenvalues[k];
  return values;
}

Chart scores_chart(const Matrix& scores, const Matrix& expected, const std::string& expected_label,
                   const Axis& time, const std::vector<double>& times) {
  Chart chart{time, {"Score"}};
  for (int k = 0; k < std::min<Index>(scores.cols(), 5); ++k) {
    chart.series.push_back(
        {fmt::format("PC {}", k + 1), Mark::line, k, column_of(scores, k), times});
  }
  for (Index k = 0; k < std::min<Index>(expected.cols(), 5); ++k) {
    chart.series.push_back(
        {k == 0 ? expected_label : "", Mark::dashed, kBlack, column_of(expected, k), times});
  }
  return chart;
}

Chart cosine_map(const Matrix& cosines, const std::vector<double>& times, const Axis& time) {
  constexpr int kShades = 8;
  const Index blocks = cosines.rows();
  double most = 1e-3;
  for (Index at = 0; at < blocks * blocks; ++at)
    most = std::max(most, std::abs(cosines.data()[at]));
  Chart chart{time, time};
  for (int shade = -kShades; shade <= kShades; ++shade) {
    const std::string label = shade != 0 && shade % (kShades / 2) == 0
                                  ? fmt::format("{:+.2g}", most * shade / kShades)
                                  : "";
    chart.series.push_back(
        {label, Mark::cells, shade > 0 ? 0 : 1, {}, {}, {}, std::abs(shade) / double{kShades}});
  }
  const auto edge = [&](Index block) {
    return times[(block * (std::ssize(times) - 1) + blocks - 1) / blocks];
  };
  for (Index at = 0; at < blocks * blocks; ++at) {
    Series& cells = chart.series[kShades + std::lround(cosines.data()[at] / most * kShades)];
    if (cells.opacity == 0) continue;
    cells.x.insert(cells.x.end(), {edge(at % blocks), edge(at % blocks + 1)});
    cells.y.insert(cells.y.end(), {edge(at / blocks), edge(at / blocks + 1)});
  }
  return chart;
}

Chart lag_chart(const std::vector<double>& cosines) {
  return {{"Lag, in rows", cosines.size() > 30, true},
          {"Mean cosine between steps"},
          {{"measured", cosines.size() > 30 ? Mark::line : Mark::dots, 0, cosines},
           {"independent steps", Mark::level, kBlack, {0}}}};
}

Chart decay_chart(const std::vector<double>& lengths, const std::vector<double>& times,
                  std::optional<double> decay, const Axis& time) {
  Chart chart{time, {"Step length", true}, {{"measured", Mark::line, 0, lengths, times}}};
  if (!decay) return chart;
  std::vector<double> fitted(lengths.size());
  double level = 0;
  double count = 0;
  for (std::size_t t = 0; t < lengths.size(); ++t) {
    fitted[t] = -*decay * (times.empty() ? static_cast<double>(t) : times[t] - times[0]);
    if (lengths[t] == 0) continue;
    level += std::log(lengths[t]) - fitted[t];
    ++count;
  }
  for (double& value : fitted) value = std::exp(value + level / count);
  chart.series.push_back(
      {fmt::format("fitted decay, {:.3g} a step", *decay), Mark::dashed, 1, fitted, times});
  return chart;
}

std::string describe_shares(const Components& result) {
  if (result.total_variance == 0)
    return "All rows are the same, so there is no variance to explain.";
  const std::vector<double>& shares = result.explained_variance_ratio;
  return fmt::format("The first component explains {:.1f}% of the variance{}.", 100 * shares[0],
                     shares.size() < 2 ? ""
                                       : fmt::format(", and the first two {:.1f}%",
                                                     100 * (shares[0] + shares[1])));
}

}  // namespace gramscope::detail
