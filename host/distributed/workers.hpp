#pragma once

#include <deque>

#include "cpu/backend.hpp"
#include "distributed/reducer.hpp"

namespace gramscope::detail {

/// Host threads that each read narrow panels and add them to their own copy of a reducer.
class Workers {
 public:
  Workers(const Panels& source, const PanelReducer& reducer, const PanelPlan& plan);

  /// As `PanelReducer::add`, for any number of panels.
  [[nodiscard]] bool add(Region region);
  /// Moves what the workers have summed into these sums.
  void merge_into(const std::vector<MatrixView>& sums);

 private:
  struct Worker {
    CpuBackend backend{1};
    std::unique_ptr<PanelReducer> reducer;
    Array buffer;
  };

  const Panels& source_;
  Index width_;
  std::deque<Worker> workers_;
};

}  // namespace gramscope::detail
