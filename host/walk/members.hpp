#pragma once

#include "walk/member_table.hpp"
#include "walk/sweep_plan.hpp"
#include "walk/walk_gram.hpp"

namespace gramscope::detail {

/// The worker whose items are a sweep's members, and whose sum is their table.
class Members final : public Worker {
 public:
  Members(Job& job, std::span<const Walk> walks, const SweepPlan& plan, MemberTable& table)
      : job_(job), walks_(walks), plan_(plan), table_(table) {}

  void work(Interval members, Interval next) override;
  std::vector<MatrixView> sums() override { return {table_.view()}; }

  /// Computes and stores members, whose columns `driver` feeds. Noise is multiplied ahead for those
  /// before `horizon`.
  void run(Driver& driver, Interval members, Index horizon, const Stage& stage = {});

 private:
  struct Unsolved {
    Index member;
    CentredGram gram;
  };

  Index setting_of(Index member) const { return member % std::ssize(walks_); }
  Index repeat_of(Index member) const { return member / std::ssize(walks_); }
  NoiseGram noise_for(Driver& driver, const Walk& walk, Index member, Index horizon,
                      const Stage& stage);
  void solve_together(const std::vector<Unsolved>& members);

  Job& job_;
  std::span<const Walk> walks_;
  const SweepPlan& plan_;
  MemberTable& table_;
  std::vector<NoiseGram> noise_;  ///< Of consecutive repeats.
  Index first_with_noise_ = 0;    ///< The member that they start with.
};

}  // namespace gramscope::detail
