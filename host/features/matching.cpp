// The Hungarian method: rows join one at a time, each by a shortest augmenting path under prices
// that keep all costs non-negative.
#include "features/matching.hpp"

#include <limits>

#include "core/eigenpairs.hpp"

namespace gramscope::detail {

double best_matching(const Matrix& weights) {
  if (weights.rows() > weights.cols()) return best_matching(transposed(weights));
  constexpr Index kNone = -1;
  const Index cols = weights.cols();
  std::vector<Index> owners(cols, kNone);
  std::vector<double> prices(cols);
  const auto cost = [&](Index row, Index col) { return prices[col] - weights(row, col); };

  for (Index row = 0; row < weights.rows(); ++row) {
    std::vector<double> distances(cols, std::numeric_limits<double>::infinity());
    std::vector<Index> reached_from(cols, kNone);
    std::vector<bool> settled(cols);
    Index last = kNone;
    do {
      const Index mover = last == kNone ? row : owners[last];
      const double base = last == kNone ? 0 : distances[last] - cost(mover, last);
      Index nearest = kNone;
      for (Index col = 0; col < cols; ++col) {
        if (settled[col]) continue;
        if (base + cost(mover, col) < distances[col]) {
          distances[col] = base + cost(mover, col);
          reached_from[col] = last;
        }
        if (nearest == kNone || distances[col] < distances[nearest]) nearest = col;
      }
      last = nearest;
      settled[last] = true;
    } while (owners[last] != kNone);

    for (Index col = 0; col < cols; ++col) {
      if (settled[col]) prices[col] += distances[last] - distances[col];
    }
    for (Index col = last; col != kNone; col = reached_from[col]) {
      owners[col] = reached_from[col] == kNone ? row : owners[reached_from[col]];
    }
  }

  double total = 0;
  for (Index col = 0; col < cols; ++col)
    total += owners[col] == kNone ? 0 : weights(owners[col], col);
  return total;
}

}  // namespace gramscope::detail
