#pragma once

#include "core/job.hpp"
#include "core/panels.hpp"
#include "walk/modes.hpp"

namespace gramscope::detail {

/// The trajectory, generated on the device. A tiling by rows must start at the first.
class WalkPanels : public Panels {
 public:
  /// Keeps a reference to `walk`. Allocates nothing on the device until it is used.
  WalkPanels(Job& job, const Walk& walk, ElementType type);
  Region whole() const override { return {0, 0, walk_.steps, walk_.dims}; }
  ElementType type() const override { return type_; }
  Index bytes_per_entry() const override;
  double fixed_bytes() const override;
  void reserve(const Tiling& tiling) override;
  void for_each(const Tiling& tiling, const Visit& visit) override;

  /// Hands over all of it in host memory, cut along the longer side, and reports progress.
  void for_each_on_host(const Visit& visit);
  /// Overwrites a matrix on the device with all of it.
  void fill(MatrixView out);

 private:
  /// The rows of the state of some dimensions.
  enum StateRow : Index { kPosition, kVelocity, kAlpha, kDeviation, kStateRows };

  void prepare_mixing();
  void reset(Index first_dim, MatrixView state);
  void advance(Region region, MatrixView state, MatrixView out);

  Job& job_;
  const Walk& walk_;
  ElementType type_;
  Modes modes_;
  std::vector<double> variances_;
  Array buffer_;
  Array state_;
  Array mixing_;  ///< With a full covariance: the noise is this times a white vector.
};

}  // namespace gramscope::detail
