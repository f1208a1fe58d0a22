#pragma once

#include <span>
#include <vector>

#include "distributed/worker.hpp"

namespace gramscope::detail {

/// The items that are still to do, cut into one consecutive share for each rank.
class Shares {
 public:
  Shares(std::vector<Interval> remaining, int ranks, Index alignment);

  Index total() const { return total_; }
  Index size_of_share(int rank) const { return start_of(rank + 1) - start_of(rank); }
  /// The next call's items, once a rank has done so many. Empty at the end of its share.
  Interval next(int rank, Index done, Index per_call) const;
  /// What is left once each rank has done so many.
  std::vector<Interval> left_after(std::span<const double> done) const;

 private:
  /// Places are counted through all the intervals.
  Index start_of(int rank) const;
  std::vector<Interval> items_at(Interval places) const;

  std::vector<Interval> remaining_;
  int ranks_;
  Index alignment_;
  Index total_ = 0;
};

}  // namespace gramscope::detail
