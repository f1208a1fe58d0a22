// Where a resumed run stands among the rows of its recording, told by distances between sketches.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/arrays/recording.hpp"

namespace gramscope::detail {

/// The place from which a resumed run goes on, until it has added a row. A new row supersedes
/// stored ones of its own and later steps, so it has to show first that it is the same run's.
/// Weights are given as their displacement's sketch.
class ResumePoint {
 public:
  /// The recording has rows. Throws `invalid_input` unless the weights lie on its path.
  ResumePoint(Recording recording, const std::vector<float>& weights);

  Index step() const { return steps_[row_]; }
  /// False where the weights lie between two rows, or just after the last.
  bool is_exact() const { return exact_; }

  /// If the file has these weights at this step already, moves there and returns true.
  bool replays(Index step, const std::vector<float>& weights);

  /// Why this cannot be the run's next row, or nothing.
  std::optional<std::string> objection(Index step, const std::vector<float>& weights) const;

 private:
  struct Distances;

  std::vector<float> stored(Index row) const;
  bool holds(Index row, const std::vector<float>& weights) const;
  Distances distances_to(const std::vector<float>& weights) const;

  Recording recording_;
  std::vector<Index> steps_;
  Index row_ = 0;
  bool exact_ = true;
};

}  // namespace gramscope::detail
