// The tableau of Lissajous curves.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "report/chart.hpp"
#include "report/markup.hpp"
#include "report/scale.hpp"
#include "report/svg.hpp"

namespace gramscope::detail {
namespace {

constexpr double kSize = 460;
constexpr Index kMostPoints = 500;
/// From the viridis map, short of its pale end.
constexpr std::array<std::string_view, 8> kShades{"#440154", "#46307e", "#375a8c", "#297a8e",
                                                  "#1f998a", "#35b779", "#6ece58", "#b5de2b"};
constexpr auto kShadeCount = static_cast<Index>(kShades.size());

Scale symmetric_scale(const Matrix& scores, Index col, double from, double to) {
  Scale scale;
  for (const double score : column_of(scores, col)) {
    scale.include(score);
    scale.include(-score);
  }
  scale.span(from, to);
  return scale;
}

void draw_curve(Svg& svg, const Matrix& scores, Index across, Index up, const Scale& x,
                const Scale& y) {
  const Index last = scores.rows() - 1;
  const Index segments = std::min(last, kMostPoints);
  std::array<std::vector<Spot>, kShades.size()> strokes;
  for (Index segment = 0; segment < segments; ++segment) {
    std::vector<Spot>& stroke = strokes.at(segment * kShadeCount / segments);
    for (Index end = stroke.empty() ? 0 : 1; end < 2; ++end) {
      const Index row = (segment + end) * last / segments;
      stroke.push_back({x(scores(row, across)), y(scores(row, up))});
    }
  }
  for (Index shade = 0; shade < kShadeCount; ++shade)
    svg.lines({strokes.at(shade)}, kShades.at(shade), 1.3);
}

/// Zero and the next round number, which is all that fits beside a small panel.
std::vector<Tick> sparse_ticks(const Scale& scale) {
  std::vector<Tick> ticks = scale.ticks(6);
  std::erase_if(ticks, [](const Tick& tick) { return tick.value < 0; });
  if (ticks.size() > 2) ticks.erase(ticks.begin() + 1, ticks.end() - 1);
  for (Tick& tick : ticks) tick.label = R"(<tspan font-size="10">)" + tick.label + "</tspan>";
  return ticks;
}

void draw_key(Svg& svg, const std::string& title) {
  constexpr double kLeft = kSize - 160;
  constexpr double kStep = 12;
  svg.text({14, 17}, "start", escaped(title));
  svg.text({kLeft - 6, 17}, "end", "first");
  for (Index shade = 0; shade < kShadeCount; ++shade) {
    const double x = kLeft + kStep * static_cast<double>(shade);
    svg.area({{x, 8}, {x + kStep, 8}, {x + kStep, 17}, {x, 17}}, kShades.at(shade), 1);
  }
  svg.text({kLeft + kStep * kShadeCount + 6, 17}, "start", "last");
}

}  // namespace

std::string pairs_plot(const Matrix& scores, const std::string& title) {
  constexpr double kLeft = 66, kTop = 28, kGap = 8;
  const Index panels = std::min<Index>(scores.cols(), 5) - 1;
  const double pitch = (kSize - kLeft - 6) / static_cast<double>(panels);
  const double bottom = kTop + pitch * static_cast<double>(panels) - kGap;
  Svg svg(kSize, std::ceil(bottom + 40), title + ": the components against each other");
  draw_key(svg, title);
  for (Index up = 1; up <= panels; ++up) {
    for (Index across = 0; across < up; ++across) {
      const Spot corner{kLeft + pitch * static_cast<double>(across),
                        kTop + pitch * static_cast<double>(up - 1)};
      const Spot opposite{corner.x + pitch - kGap, corner.y + pitch - kGap};
      const Scale x = symmetric_scale(scores, across, corner.x, opposite.x);
      const Scale y = symmetric_scale(scores, up, opposite.y, corner.y);
      svg.lines({{{x(0), corner.y}, {x(0), opposite.y}}, {{corner.x, y(0)}, {opposite.x, y(0)}}},
                kGridGrey, 0.8);
      svg.frame(corner, opposite);
      draw_curve(svg, scores, across, up, x, y);
      if (up == panels) {
        svg.text({x(0), bottom + 33}, "middle", fmt::format("PC {}", across + 1));
        for (const Tick& tick : sparse_ticks(x)) {
          svg.lines({{{x(tick.value), bottom}, {x(tick.value), bottom + 3}}}, "#888", 0.8);
          svg.text({x(tick.value), bottom + 15}, "middle", tick.label);
        }
      }
      if (across > 0) continue;
      svg.text({16, y(0)}, "middle", fmt::format("PC {}", up + 1), true);
      for (const Tick& tick : sparse_ticks(y)) {
        svg.lines({{{kLeft, y(tick.value)}, {kLeft - 3, y(tick.value)}}}, "#888", 0.8);
        svg.text({kLeft - 5, y(tick.value) + 3.5}, "end", tick.label);
      }
    }
  }
  return svg.finish();
}

}  // namespace gramscope::detail
