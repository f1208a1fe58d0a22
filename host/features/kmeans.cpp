#include "features/kmeans.hpp"

#include <algorithm>
#include <numeric>
#include <random>

namespace gramscope::detail {
namespace {

constexpr int kRestarts = 10;
constexpr int kMostSteps = 300;

double squared_distance(const double* x, const double* y, Index count) {
  double sum = 0;
  for (Index at = 0; at < count; ++at) sum += (x[at] - y[at]) * (x[at] - y[at]);
  return sum;
}

struct Partition {
  std::vector<Index> labels;
  std::vector<double> distances;  ///< Squared, from each point to its centre.

  double cost() const { return std::accumulate(distances.begin(), distances.end(), 0.0); }

  /// Gives each point the nearest of the centres `first` to `end`, unless its own is as near.
  /// Returns whether any point moved.
  bool assign(const Matrix& points, const Matrix& centres, Index first, Index end) {
    bool moved = false;
#pragma omp parallel for reduction(|| : moved) if (points.rows() * (end - first) > 20'000)
    for (Index row = 0; row < points.rows(); ++row) {
      const Index before = labels[row];
      distances[row] = squared_distance(&points(row, 0), &centres(before, 0), points.cols());
      for (Index centre = first; centre < end; ++centre) {
        const double distance =
            squared_distance(&points(row, 0), &centres(centre, 0), points.cols());
        if (distance < distances[row]) {
          distances[row] = distance;
          labels[row] = centre;
        }
      }
      moved = moved || labels[row] != before;
    }
    return moved;
  }
};

/// An index drawn in proportion to its weight. The standard distributions differ between libraries.
Index draw(const std::vector<double>& weights, std::mt19937_64& random) {
  double left = static_cast<double>(random() >> 11U) * 0x1p-53 *
                std::accumulate(weights.begin(), weights.end(), 0.0);
  Index index = 0;
  for (; index + 1 < std::ssize(weights) && left >= weights[index]; ++index) left -= weights[index];
  return index;
}

void move_centres(const Matrix& points, Partition& partition, Matrix& centres) {
  centres = Matrix(centres.rows(), centres.cols());
  std::vector<double> sizes(centres.rows());
  for (const Index label : partition.labels) ++sizes[label];
  for (Index row = 0; row < points.rows(); ++row) {
    const Index label = partition.labels[row];
    for (Index at = 0; at < points.cols(); ++at)
      centres(label, at) += points(row, at) / sizes[label];
  }
  for (Index centre = 0; centre < centres.rows(); ++centre) {
    if (sizes[centre] > 0) continue;
    const auto farthest = std::ranges::max_element(partition.distances);
    std::copy_n(&points(farthest - partition.distances.begin(), 0), points.cols(),
                &centres(centre, 0));
    *farthest = 0;
  }
}

}  // namespace

std::vector<Index> kmeans(const Matrix& points, Index clusters, std::uint64_t seed,
                          const std::function<void(double)>& between_steps) {
  std::mt19937_64 random(seed);
  Partition best;
  for (int restart = 0; restart < kRestarts; ++restart) {
    Partition partition{std::vector<Index>(points.rows()), std::vector<double>(points.rows(), 1.0)};
    Matrix centres(clusters, points.cols());
    for (Index centre = 0; centre < clusters; ++centre) {
      std::copy_n(&points(draw(partition.distances, random), 0), points.cols(),
                  &centres(centre, 0));
      partition.assign(points, centres, centre, centre + 1);
    }
    for (int step = 0; step < kMostSteps; ++step) {
      between_steps(static_cast<double>(restart) / kRestarts);
      move_centres(points, partition, centres);
      if (!partition.assign(points, centres, 0, clusters)) break;
    }
    if (restart == 0 || partition.cost() < best.cost()) best = std::move(partition);
  }

  std::vector<Index> numbers(clusters, -1);
  Index used = 0;
  for (Index& label : best.labels) {
    if (numbers[label] < 0) numbers[label] = used++;
    label = numbers[label];
  }
  return best.labels;
}

}  // namespace gramscope::detail
