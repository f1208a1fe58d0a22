// All restarts advance together, as one stack of centres. The points stay on the device, and only
// centres and their sums travel.
#include "features/kmeans.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "core/symmetric.hpp"

namespace gramscope::detail {
namespace {

class KMeans {
 public:
  KMeans(Backend& device, const Matrix& points, Index clusters, std::uint64_t seed)
      : device_(device),
        clusters_(clusters),
        dims_(points.cols()),
        random_(seed),
        points_(device, dims_, points.rows()),
        distances_(device, kRestarts, points.rows()),
        labels_(device, kRestarts, points.rows()),
        centres_(kRestarts, Matrix(clusters, dims_)) {
    device.transpose(upload(device, points.view()), points_);
    const Matrix moments = row_moments(device, points_);
    const auto count = static_cast<double>(points.rows());
    for (Index dim = 0; dim < dims_; ++dim) {
      squares_ += moments(1, dim);
      variance_ += (moments(1, dim) - moments(0, dim) * moments(0, dim) / count) / count;
    }
  }

  /// Each centre is the best of a few points, drawn in proportion to their squared distance from
  /// the centres so far.
  void seed(const std::function<void()>& poll) {
    const auto later_trials = 2 + static_cast<Index>(2 * std::log(static_cast<double>(clusters_)));
    const Array costs(device_, 1, kRestarts * later_trials);
    // The first centre is any point, so all weigh the same.
    const Array ones = upload(device_, std::vector<double>(points_.cols, 1.0));
    for (Index restart = 0; restart < kRestarts; ++restart)
      device_.copy(ones, rows_of(distances_, restart, 1));
    for (Index centre = 0; centre < clusters_; ++centre) {
      poll();
      const Index trials = centre == 0 ? 1 : later_trials;
      const ConstMatrixView so_far = centre == 0 ? ConstMatrixView() : distances_;
      const Array drawn = draw(distances_, trials);
      const MatrixView drawn_costs = cols_of(costs, 0, drawn.rows);
      device_.nearest_centres(points_, drawn, {.costs = drawn_costs, .ceilings = so_far});
      const auto [candidates, candidate_costs] = download_all(device_, drawn, drawn_costs);

      Matrix chosen(kRestarts, dims_);
      for (Index restart = 0; restart < kRestarts; ++restart) {
        const double* own = &candidate_costs(0, restart * trials);
        const Index best = std::min_element(own, own + trials) - candidate_costs.data();
        std::copy_n(&candidates(best, 0), dims_, &chosen(restart, 0));
        std::copy_n(&candidates(best, 0), dims_, &centres_[restart](centre, 0));
      }
      device_.nearest_centres(
          points_, upload(device_, chosen.view()),
          {.costs = cols_of(costs, 0, kRestarts), .ceilings = so_far, .distances = distances_});
    }
  }

  /// Lloyd's iteration. A restart leaves the stack when its centres have settled.
  void iterate(const ProgressCallback& progress) {
    constexpr int kMostSteps = 300;
    // Of a coordinate's variance, as in scikit-learn.
    constexpr double kTolerance = 1e-4;
    const double settled_movement = kTolerance * variance_ / static_cast<double>(dims_);
    std::vector<Index> moving(kRestarts);
    std::iota(moving.begin(), moving.end(), 0);
    for (int step = 0; step < kMostSteps && !moving.empty(); ++step) {
      const Index sets = std::ssize(moving);
      progress(1 - static_cast<double>(sets) / kRestarts);
      const Array set_costs(device_, 1, sets);
      const Array set_sums(device_, sets * clusters_, dims_ + 1);
      device_.nearest_centres(
          points_, stack_of(moving),
          {.costs = set_costs, .labels = rows_of(labels_, 0, sets), .sums = set_sums});
      const auto [costs, sums] = download_all(device_, set_costs, set_sums);
      std::vector<Index> still_moving;
      for (Index set = 0; set < sets; ++set) {
        const Index restart = moving[set];
        costs_[restart] = costs(0, set);
        if (move_centres(restart, rows_of(sums.view(), set * clusters_, clusters_)) >
            settled_movement) {
          still_moving.push_back(restart);
        }
      }
      moving = std::move(still_moving);
    }
  }

  std::vector<double> best_labels() {
    const Index best = std::ranges::min_element(costs_) - costs_.begin();
    const MatrixView labels = rows_of(labels_, 0, 1);
    device_.nearest_centres(points_, stack_of({best}),
                            {.costs = Array(device_, 1, 1), .labels = labels});
    return download_values(device_, labels);
  }

 private:
  static constexpr Index kRestarts = 10;

  /// So many points for each row of weights. The standard distributions differ between libraries.
  Array draw(ConstMatrixView weights, Index each) {
    Matrix fractions(weights.rows, each);
    std::generate_n(fractions.data(), weights.rows * each,
                    [&] { return static_cast<double>(random_() >> 11U) * 0x1p-53; });
    Array drawn(device_, weights.rows * each, dims_);
    device_.draw_points(points_, weights, upload(device_, fractions.view()), drawn);
    return drawn;
  }

  Array stack_of(const std::vector<Index>& restarts) {
    Matrix stack(std::ssize(restarts) * clusters_, dims_);
    double* end = stack.data();
    for (const Index restart : restarts)
      end = std::copy_n(centres_[restart].data(), clusters_ * dims_, end);
    return upload(device_, stack.view());
  }

  /// Moves each centre to the mean of its points, and returns the sum of the squared moves.
  double move_centres(Index restart, ConstMatrixView sums) {
    // Where all points lie on centres but for rounding, there is none to give to an empty cluster.
    const bool has_spare_points = costs_[restart] > 1e-13 * squares_;
    double movement = 0;
    for (Index centre = 0; centre < clusters_; ++centre) {
      const auto* sum = sums.row<double>(centre);
      if (sum[dims_] == 0) {
        if (!has_spare_points) continue;
        seed_again(restart, centre);
        movement = INFINITY;
        continue;
      }
      for (Index dim = 0; dim < dims_; ++dim) {
        const double mean = sum[dim] / sum[dims_];
        const double move = mean - std::exchange(centres_[restart](centre, dim), mean);
        movement += move * move;
      }
    }
    return movement;
  }

  void seed_again(Index restart, Index centre) {
    const MatrixView distances = rows_of(distances_, 0, 1);
    device_.nearest_centres(points_, stack_of({restart}),
                            {.costs = Array(device_, 1, 1), .distances = distances});
    device_.copy(draw(distances, 1), rows_of(centres_[restart].view(), centre, 1));
  }

  Backend& device_;
  Index clusters_, dims_;
  std::mt19937_64 random_;
  Array points_;  ///< As columns.
  Array distances_;
  Array labels_;
  double squares_ = 0;   ///< Summed over all points.
  double variance_ = 0;  ///< Summed over the coordinates.
  std::vector<Matrix> centres_;
  std::array<double, kRestarts> costs_{};
};

}  // namespace

std::vector<Index> kmeans(Backend& device, const Matrix& points, Index clusters, std::uint64_t seed,
                          const ProgressCallback& progress) {
  KMeans restarts(device, points, clusters, seed);
  restarts.seed([&] { progress(0); });
  restarts.iterate(progress);

  std::vector<Index> labels, numbers(clusters, -1);
  Index used = 0;
  for (const double label : restarts.best_labels()) {
    Index& number = numbers[static_cast<Index>(label)];
    if (number < 0) number = used++;
    labels.push_back(number);
  }
  return labels;
}

}  // namespace gramscope::detail
