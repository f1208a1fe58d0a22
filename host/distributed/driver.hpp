// The one loop that feeds panels to a reducer. It splits the columns among the ranks, saves and
// resumes the sum, reports progress, stops on request, and locates values that are not finite.
#pragma once

#include "core/job.hpp"
#include "distributed/reducer.hpp"
#include "distributed/state_file.hpp"

namespace gramscope::detail {

/// For a call that runs several reductions, one after another.
struct Sequence {
  /// Serialises what the call has kept from the earlier ones, when this one is saved.
  std::function<std::string()> resume_state = [] { return ""; };
  bool last = true;
};

/// Runs the reductions of one call. Every rank runs them in the same order.
class PanelDriver {
 public:
  /// For work within this process, which is never saved.
  explicit PanelDriver(Job& job) : job_(job) {}
  /// Loads the state where the job resumes. Throws `invalid_input` for one of another run.
  PanelDriver(Job& job, Identity identity);

  /// How many reductions a resumed call had finished, and must leave out; and what it kept of them.
  Index finished() const { return resumed_ ? resumed_->stage : 0; }
  std::optional<Archive> resume_state() const {
    if (!resumed_ || resumed_->resume_state.empty()) return std::nullopt;
    return Archive(resumed_->resume_state, version_);
  }
  const Team& team() const { return team_; }

  /// Afterwards each rank's reducer holds the whole sum.
  void reduce(Panels& source, PanelReducer& reducer, PanelPlan plan, const Sequence& sequence = {});

  /// The coarsest type that a part of the sum may have been multiplied in. In `mixed`, another rank
  /// or an earlier run may have taken float32 where this device takes float64.
  ElementType coarsest_products(ElementType own) const;

  /// For work that is no reduction.
  void warn_not_split(const std::string& work);

 private:
  using Clock = std::chrono::steady_clock;
  using Sums = std::function<std::vector<MatrixView>()>;

  void load();
  void restore(PanelReducer& reducer, Index cols, bool only);
  void reserve(Panels& source, PanelReducer& reducer, PanelPlan& plan);
  Interval share_of(int rank) const;
  bool synchronize_ranks(const Sums& sums, const Sequence& sequence, Index done);
  std::string save(const std::vector<MatrixView>& sums, const Sequence& sequence,
                   std::span<const double> done);

  Job& job_;
  Team team_;
  bool saves_ = false;
  Identity identity_;
  std::optional<StateHeader> resumed_;
  std::uint32_t version_ = kStateVersion;  ///< Of the resumed state.
  std::optional<StateReader> reader_;      ///< On rank 0, until its numbers are taken.
  Index stage_ = 0;
  std::vector<Interval> remaining_;  ///< At the start of this reduction.
  Clock::time_point saved_ = Clock::now();
  Clock::time_point synchronized_ = Clock::now();
};

}  // namespace gramscope::detail
