// A long sum over columns, split among the ranks, saved as it goes and resumed after a stop.
#pragma once

#include <chrono>

#include "core/panels.hpp"
#include "share/state_file.hpp"

namespace gramscope::detail {

/// Says that so many more columns have been added. It may save, and throw.
using Advance = std::function<void(Index count)>;

struct ColumnSum {
  Region region;
  Index width = 1;
  /// Takes all the memory that depends on the panels' size. Where that throws `too_large`, it is
  /// called again with narrower ones.
  std::function<void(const Tiling&)> prepare;
  /// Adds these panels, and calls `Advance` after each.
  std::function<void(const Tiling&, const Advance&)> add;
  /// The float64 matrices, in any space, that add up over columns. They start as zeros.
  std::function<std::vector<MatrixView>()> parts;
  /// What the call keeps from its earlier sums.
  std::function<std::string()> memo = [] { return ""; };
  bool last = true;  ///< The call has no further sum.
};

/// A `ColumnSum::add` that gives each panel to `visit`, as `for_each_finite` does.
inline auto adding_finite(Job& job, Panels& panels,
                          const std::function<bool(Region, ConstMatrixView)>& visit) {
  return [&job, &panels, visit](const Tiling& tiling, const Advance& advance) {
    for_each_finite(job, panels, tiling, [&](Region region, ConstMatrixView panel) {
      if (!visit(region, panel)) return false;
      advance(region.cols);
      return true;
    });
  };
}

/// The sums of one call, which every rank runs in the same order.
class SharedSum {
 public:
  /// For work within this process, which is never saved.
  explicit SharedSum(Job& job) : job_(job) {}
  /// Loads the state where the job resumes. Throws `invalid_input` for one of another run.
  SharedSum(Job& job, Identity identity);

  /// How many sums a resumed call had finished, and must leave out; and their memo.
  Index finished() const { return resumed_ ? resumed_->stage : 0; }
  std::string_view memo() const { return resumed_ ? std::string_view(resumed_->memo) : ""; }

  /// Afterwards each rank's parts hold the whole sum.
  void run(const ColumnSum& sum);

  /// The coarsest type that a part of the sum may have been multiplied in. In `mixed`, another rank
  /// or an earlier run may have taken float32 where this device takes float64.
  ElementType coarsest_products(ElementType own) const;

  /// For work that has no such sum.
  void note_unshared(const std::string& work);

 private:
  using Clock = std::chrono::steady_clock;

  void load();
  void restore(const ColumnSum& sum);
  Index prepare(const ColumnSum& sum);
  Interval share_of(int rank) const;
  bool meet(const ColumnSum& sum, Index done);
  std::string save(const ColumnSum& sum, std::span<const double> done);

  Job& job_;
  Team team_;
  bool saves_ = false;
  Identity identity_;
  std::optional<StateHeader> resumed_;
  std::optional<StateReader> reader_;  ///< On rank 0, until its numbers are taken.
  Index stage_ = 0;
  std::vector<Interval> remaining_;  ///< At the start of this sum.
  Clock::time_point saved_ = Clock::now();
  Clock::time_point met_ = Clock::now();
};

}  // namespace gramscope::detail
