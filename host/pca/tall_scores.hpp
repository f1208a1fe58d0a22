// The scores of more rows than columns. They are made and finished by the backend, and downloaded
// once.
#pragma once

#include <future>

#include "distributed/panel_worker.hpp"
#include "gramscope/pca.hpp"

namespace gramscope::detail {

class TallScores {
 public:
  /// Starts to take the host's memory for the result. Clearing its pages takes as long as a GPU's
  /// pass over the data, so make this before the covariance is summed.
  TallScores(Index rows, Index count);

  /// One pass, on the unit `directions` from `means`. Sets the scores, their cosine contents and
  /// the plane distances. Call it once.
  void compute(Job& job, Driver& driver, Panels& panels, const PanelPlan& blocks,
               ConstMatrixView means, ConstMatrixView directions, Components& result);

 private:
  std::future<std::vector<double>> scores_, plane_distances_;
};

}  // namespace gramscope::detail
