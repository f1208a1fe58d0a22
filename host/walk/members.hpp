#pragma once

#include <map>

#include "walk/member_table.hpp"
#include "walk/sweep_plan.hpp"
#include "walk/walk_gram.hpp"

namespace gramscope::detail {

/// The worker whose items are a sweep's members, and whose sum is their table. The repeats of a
/// setting go from noise to checked eigenpairs as stacks of matrices, which never leave the device.
class Members final : public Worker {
 public:
  Members(Job& job, std::span<const Walk> walks, const SweepPlan& plan, MemberTable& table)
      : job_(job), walks_(walks), plan_(plan), table_(table) {}

  void work(Interval members, Interval next) override;
  std::vector<MatrixView> sums() override { return {table_.view()}; }

  /// Computes and stores members, whose columns `driver` feeds.
  void run(Driver& driver, Interval members, const Stage& stage = {});

 private:
  /// Consecutive repeats of one setting.
  struct Batch {
    Index setting = 0;
    Index first_repeat = 0;
    Index count = 0;
  };
  struct Unsolved {
    Batch batch;
    CentredGram grams;  ///< A stack.
  };

  std::vector<Batch> batches_of(Interval members) const;
  Index member_of(const Batch& batch, Index item) const {
    return (batch.first_repeat + item) * std::ssize(walks_) + batch.setting;
  }
  const ComponentsPlan& plan_of(const Batch& batch) const {
    return plan_.settings[batch.setting].components;
  }

  void start(Driver& driver, const Batch& batch, const Stage& stage);
  NoiseGram noise_for(Driver& driver, const Walk& walk, const Batch& batch, const Stage& stage);
  void solve_each(const Unsolved& unsolved);
  void solve_together(std::vector<Unsolved>& same_order);
  /// `overlaps` are those of the member's unit eigenvectors with their cosines.
  void store(const Unsolved& unsolved, Index item, const Eigenpairs& pairs, const double* overlaps);

  Job& job_;
  std::span<const Walk> walks_;
  const SweepPlan& plan_;
  MemberTable& table_;
  std::map<Index, std::vector<Unsolved>> waiting_;  ///< By the order of their matrices.
  NoiseGram noise_;
  Batch with_noise_;  ///< Whose noise that is.
};

}  // namespace gramscope::detail
