// Averages over a walk's dimensions, as short weighted sums.
#pragma once

#include "walk/process.hpp"

namespace gramscope::detail {

/// Stands for dimensions of about one curvature.
struct Mode {
  Recurrence recurrence;
  double noise_share = 0;  ///< Of the noise's variance.
  double dims_share = 0;   ///< Of the dimensions, and so of the squares of drift and start.
};

class Modes {
 public:
  /// Throws `invalid_input` for a start on a sphere that does not exist.
  explicit Modes(const Walk& walk);

  const std::vector<Mode>& all() const { return modes_; }
  /// Of noise that does not decay.
  std::optional<double> critical_radius() const { return radius_; }
  /// √d times x₀ in a dimension with this recurrence.
  double start(Recurrence recurrence) const;

 private:
  std::vector<Mode> modes_;
  std::optional<double> radius_;
  double start_;
  bool on_sphere_;
};

}  // namespace gramscope::detail
