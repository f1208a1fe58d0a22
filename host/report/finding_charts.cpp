#include "report/finding_charts.hpp"

#include <array>

namespace gramscope::detail {

Chart finding_strips(const std::vector<NamedFinding>& findings, const Axis& time) {
  // In the order of `Movement`, and then the windows that weight decay explains.
  std::array<Series, 5> kinds{{{"too short", Mark::cells, 6, {}, {}, {}, 0.15},
                               {"confined", Mark::cells, 1},
                               {"diffusive", Mark::cells, 6, {}, {}, {}, 0.55},
                               {"directed", Mark::cells, 0},
                               {"directed by weight decay", Mark::cells, 5}}};
  Chart chart{time, {}};
  for (const auto& [name, test] : findings) {
    const auto middle = -static_cast<double>(chart.y.names.size());
    chart.y.names.push_back(name);
    for (const Stretch& window :
         test->windows.empty() ? std::vector<Stretch>{*test} : test->windows) {
      Series& kind = kinds.at(window.decay_explains ? 4 : static_cast<std::size_t>(window.finding));
      kind.x.insert(kind.x.end(), {static_cast<double>(window.first_step),
                                   static_cast<double>(window.last_step)});
      kind.y.insert(kind.y.end(), {middle - 0.45, middle + 0.45});
    }
  }
  for (Series& kind : kinds) {
    if (!kind.x.empty()) chart.series.push_back(std::move(kind));
  }
  return chart;
}

}  // namespace gramscope::detail
