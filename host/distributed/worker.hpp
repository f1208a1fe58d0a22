// What the driver is given: numbered items, and a worker that does them.
#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

/// From the first to before the second.
using Interval = std::pair<Index, Index>;

/// The columns or rows of a matrix, the tiles of a kernel, the members of a sweep, or draws.
struct Items {
  Interval all;
  Index per_call = 1;
  /// Every call starts a multiple of this after the first item. It divides `per_call`.
  Index alignment = 1;
};

/// Replaces values by their totals over all workers.
using Total = std::function<void(std::span<double>)>;

/// Does items, in any order. It knows nothing of ranks, signals or files.
class Worker {
 public:
  virtual ~Worker() = default;

  /// `next` is what the following call will ask for, or empty, so that reading can start early.
  virtual void work(Interval items, Interval next) = 0;
  /// The float64 matrices, in any space, that add up over items. They start as zeros, and writing
  /// to them changes the sum. Their order and shapes are part of the restart state's format.
  virtual std::vector<MatrixView> sums() = 0;
  /// Comes before `sums` are added to those of other workers. Sums that add up only about a common
  /// point, such as a scatter about the mean, find that point here.
  virtual void align(const Total& /*total*/) {}
  /// After its last item, and before its sums count as final.
  virtual void complete() {}
};

/// Calls a function for each item.
class ItemWorker final : public Worker {
 public:
  explicit ItemWorker(std::function<void(Index)> each, std::vector<MatrixView> sums = {})
      : each_(std::move(each)), sums_(std::move(sums)) {}

  void work(Interval items, Interval /*next*/) override {
    for (Index item = items.first; item < items.second; ++item) each_(item);
  }
  std::vector<MatrixView> sums() override { return sums_; }

 private:
  std::function<void(Index)> each_;
  std::vector<MatrixView> sums_;
};

}  // namespace gramscope::detail
