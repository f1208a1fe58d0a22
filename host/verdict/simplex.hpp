#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <vector>

namespace gramscope::detail {

using Point = std::array<double, 2>;

/// Nelder and Mead's search for a minimum near `start`, along the axes whose `reach` is not zero.
inline Point minimize(const std::function<double(Point)>& cost, Point start, Point reach) {
  constexpr int kMostSteps = 150;
  constexpr double kSettled = 1e-5;
  struct Vertex {
    Point place;
    double cost;
  };
  const auto at = [&](Point place) { return Vertex{place, cost(place)}; };
  const auto between = [&](Point from, Point to, double share) {
    return at({from[0] + share * (to[0] - from[0]), from[1] + share * (to[1] - from[1])});
  };
  std::vector<Vertex> simplex{at(start)};
  if (reach[0] != 0) simplex.push_back(at({start[0] + reach[0], start[1]}));
  if (reach[1] != 0) simplex.push_back(at({start[0], start[1] + reach[1]}));
  for (int step = 0;; ++step) {
    std::ranges::stable_sort(simplex, {}, &Vertex::cost);
    const Vertex best = simplex.front();
    const auto near_best = [&](const Vertex& vertex) {
      return std::abs(vertex.place[0] - best.place[0]) + std::abs(vertex.place[1] - best.place[1]) <
             kSettled;
    };
    if (step == kMostSteps || std::ranges::all_of(simplex, near_best)) return best.place;

    Vertex& worst = simplex.back();
    const Vertex& second = simplex[simplex.size() - 2];
    const Point centre{(best.place[0] + second.place[0]) / 2,
                       (best.place[1] + second.place[1]) / 2};
    const Vertex mirrored = between(centre, worst.place, -1);
    if (mirrored.cost < best.cost) {
      worst = std::ranges::min(mirrored, between(centre, worst.place, -2), {}, &Vertex::cost);
    } else if (mirrored.cost < second.cost) {
      worst = mirrored;
    } else if (const Vertex inner = between(centre, worst.place, 0.5); inner.cost < worst.cost) {
      worst = inner;
    } else {
      for (Vertex& vertex : simplex) vertex = between(best.place, vertex.place, 0.5);
    }
  }
}

}  // namespace gramscope::detail
