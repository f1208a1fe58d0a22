#include "stages/resume_point.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

double sketch_distance(const std::vector<float>& one, const std::vector<float>& other) {
  double sum = 0;
  for (std::size_t at = 0; at < one.size(); ++at) {
    const double gap = static_cast<double>(one[at]) - other[at];
    sum += gap * gap;
  }
  return std::sqrt(sum);
}

/// Of the values that are numbers, since a run may have diverged.
double largest_number(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values)
    largest = std::isfinite(value) ? std::max(largest, value) : largest;
  return largest;
}

}  // namespace

struct ResumePoint::Distances {
  std::vector<double> to_weights;
  std::vector<double> to_start;
  std::vector<double> strides;  ///< From each row to the next.
  Index nearest = 0;            ///< To the weights; the last of equals.

  /// A point x of a path from a to b has |x − a|² + |x − b|² = |a − b|² if the path is a random
  /// walk, less if it is directed, and twice that if it only scatters.
  bool lies_between(Index row) const {
    return row >= 0 && row < std::ssize(strides) &&
           std::hypot(to_weights[row], to_weights[row + 1]) <= 1.5 * strides[row];
  }

  /// A kill can come between a checkpoint and its record, or cost the last few records.
  bool lies_just_after_the_end() const {
    return !strides.empty() && nearest == std::ssize(strides) &&
           to_weights.back() <= 2.5 * strides.back();
  }
};

ResumePoint::ResumePoint(Recording recording, const std::vector<float>& weights)
    : recording_(std::move(recording)), steps_(recording_.steps()), row_(recording_.rows() - 1) {
  while (row_ >= 0 && !holds(row_, weights)) --row_;
  if (row_ >= 0) return;
  const Distances distances = distances_to(weights);
  row_ = distances.nearest;
  exact_ = false;
  if (!distances.lies_between(row_ - 1) && !distances.lies_between(row_) &&
      !distances.lies_just_after_the_end()) {
    reject(
        "cannot resume {}: its run never had these parameters; load the checkpoint before making "
        "the recorder, or give another run a file of its own",
        recording_.name());
  }
}

std::vector<float> ResumePoint::stored(Index row) const {
  std::vector<float> values(recording_.cols());
  recording_.read(row, 0, view_of(values.data(), 1, recording_.cols()));
  return values;
}

bool ResumePoint::holds(Index row, const std::vector<float>& weights) const {
  return recording_.header().are_same_weights(stored(row), weights);
}

ResumePoint::Distances ResumePoint::distances_to(const std::vector<float>& weights) const {
  Distances distances;
  const std::vector<float> start(weights.size());
  std::vector<float> previous;
  double least = INFINITY;
  for (Index row = 0; row < recording_.rows(); ++row) {
    std::vector<float> values = stored(row);
    distances.to_start.push_back(sketch_distance(values, start));
    if (row > 0) distances.strides.push_back(sketch_distance(values, previous));
    if (distances.to_weights.emplace_back(sketch_distance(values, weights)) <= least) {
      least = distances.to_weights.back();
      distances.nearest = row;
    }
    previous = std::move(values);
  }
  return distances;
}

bool ResumePoint::replays(Index step, const std::vector<float>& weights) {
  const Index row = std::ranges::lower_bound(steps_, step) - steps_.begin();
  if (row == std::ssize(steps_) || steps_[row] != step || !holds(row, weights)) return false;
  row_ = row;
  exact_ = true;
  return true;
}

std::optional<std::string> ResumePoint::objection(Index step,
                                                  const std::vector<float>& weights) const {
  // The new row would follow row `before`, and supersede the rows from `next` on.
  const Index next = std::ranges::lower_bound(steps_, step) - steps_.begin();
  const Index before = next - 1;
  const Index superseded = std::ssize(steps_) - next;
  if (before < 0 || (exact_ && before < row_))
    return fmt::format("the run was resumed at step {}, and steps must rise", steps_[row_]);

  const Distances distances = distances_to(weights);
  const std::vector<double>& away = distances.to_weights;
  const double nearest = away[distances.nearest];
  const double extent = largest_number(distances.to_start);

  // A fresh optimiser takes longer steps, and so do rows that lie further apart than before.
  const double spacing = static_cast<double>(steps_.back() - steps_.front()) /
                         static_cast<double>(std::max<Index>(std::ssize(steps_) - 1, 1));
  const double rows_ahead = std::max(1.0, static_cast<double>(step - steps_[before]) / spacing);
  const double reach = std::max(extent, 10 * rows_ahead * largest_number(distances.strides));
  if (extent > 0 && nearest > reach)
    return "these parameters lie far from all that it holds; give another run a file of its own";

  // One step on from a row, a walk lies √2 times as far from that row's neighbours.
  const double from_its_place = superseded > 0 ? std::fmin(away[before], away[next]) : away[before];
  const bool follows_the_end = exact_ && row_ == before && superseded == 0;
  if (!follows_the_end && from_its_place > 1.25 * nearest) {
    return fmt::format(
        "these parameters go on from step {}, not from step {}; load the checkpoint before making "
        "the recorder",
        steps_[distances.nearest], steps_[before]);
  }

  // Many runs share one start, so there only taking the same step again shows the same run.
  const bool from_the_start = superseded > 0 && extent > 0 && distances.to_start[before] == 0;
  if (from_the_start && !(away[next] <= 0.1 * distances.strides[before])) {
    return fmt::format(
        "this run leaves the start another way than the recorded one, whose {} would be lost; load "
        "the checkpoint before making the recorder, or remove the file to start again",
        counted(superseded, "row"));
  }
  return std::nullopt;
}

}  // namespace gramscope::detail
