#pragma once

#include "core/job.hpp"
#include "core/panels.hpp"
#include "walk/modes.hpp"

namespace gramscope::detail {

/// Throws `invalid_input` for the wishart method, which has no trajectory.
DataShape trajectory_shape(const Walk& walk, ElementType type);

/// The trajectory, generated on the device. A block of rows starts at a multiple of 4, and costs
/// least right after the one before it.
class WalkPanels : public Panels {
 public:
  /// Keeps a reference to `walk`. Allocates nothing on the device until it is used.
  WalkPanels(Job& job, const Walk& walk, ElementType type);
  DataShape shape() const override { return shape_; }
  void reserve(const Tiling& tiling) override;
  ConstMatrixView load(Region region, Region next) override;

  /// Hands over all of it in host memory, cut along the longer side, and reports progress.
  void for_each_on_host(const Visit& visit);
  /// Overwrites a matrix on the device with all of it.
  void fill(MatrixView out);

 private:
  void prepare_mixing();
  void reset(Index first_dim, MatrixView state);
  void advance(Region region, MatrixView state, MatrixView out);

  Job& job_;
  const Walk& walk_;
  DataShape shape_;
  Modes modes_;
  std::vector<double> variances_;
  Array buffer_;
  Array state_;
  Index state_row_ = 0;  ///< The row that `state_` is about to make.
  Array mixing_;         ///< With a full covariance: the noise is this times a white vector.
};

}  // namespace gramscope::detail
