#include "walk/members.hpp"

#include <map>

#include "pca/components.hpp"
#include "pca/covariance.hpp"
#include "walk/trajectory.hpp"

namespace gramscope::detail {

void Members::work(Interval members, Interval /*next*/) {
  const auto [first, end] = members;
  Driver within_member = Driver::alone(job_);
  for (Index at = first; at < end; at += plan_.group) {
    const Index count = std::min(plan_.group, end - at);
    const ProgressMeter::Subrange subrange(job_.progress, at - first, count, end - first);
    run(within_member, {at, at + count}, end);
  }
  job_.progress.begin("members");
}

void Members::run(Driver& driver, Interval members, Index horizon, const Stage& stage) {
  std::map<Index, std::vector<Unsolved>> by_order;
  for (Index member = members.first; member < members.second; ++member) {
    Walk walk = walks_[setting_of(member)];
    walk.repeat += repeat_of(member);
    const WalkPlan& plan = plan_.settings[setting_of(member)];
    job_.progress.begin("gram");
    if (plan.route == WalkPlan::Route::covariance) {
      WalkPanels panels(job_, walk, ElementType::float64);
      table_.store(member, tall_components(job_, driver, panels, plan.components));
    } else if (plan.route == WalkPlan::Route::noise) {
      NoiseGram noise = noise_for(driver, walk, member, horizon, stage);
      Backend& owner = job_.backends.owner_of(noise.lower);
      by_order[walk.steps].push_back({member, filter_noise(owner, walk, std::move(noise)).centred});
    } else {
      by_order[walk.steps].push_back({member, gram_of(job_, driver, walk, plan, stage).centred});
    }
  }
  for (const auto& same_order : by_order) solve_together(same_order.second);
}

/// A copy of the member's noise, which other settings may share.
NoiseGram Members::noise_for(Driver& driver, const Walk& walk, Index member, Index horizon,
                             const Stage& stage) {
  const SumPlan& plan = plan_.settings[setting_of(member)].components.sum;
  const auto place = [&] { return repeat_of(member) - repeat_of(first_with_noise_); };
  const bool is_known =
      place() >= 0 && place() < std::ssize(noise_) &&
      have_same_noise(walks_[setting_of(first_with_noise_)], walks_[setting_of(member)]);
  if (!is_known) {
    noise_.clear();
    first_with_noise_ = member;
    const Index repeats = std::min(plan_.batch, repeat_of(horizon - 1) + 1 - repeat_of(member));
    if (repeats > 1) {
      noise_ = multiply_repeats(job_.backends, walk, repeats, plan.arithmetic.product);
    } else {
      noise_.push_back(sum_noise(job_, driver, walk, plan, stage));
    }
  }
  const NoiseGram& noise = noise_[place()];
  return {upload(job_.backends.owner_of(noise.lower), noise.lower), noise.moments, noise.products,
          noise.trace_error, noise.error};
}

void Members::solve_together(const std::vector<Unsolved>& members) {
  const auto plan_of = [&](Index member) -> const ComponentsPlan& {
    return plan_.settings[setting_of(member)].components;
  };
  const Unsolved& first = members[0];
  const SolverPlan& solver = plan_of(first.member).solver;
  std::vector<Eigenpairs> pairs;
  if (members.size() == 1 && first.gram.matrix.space == job_.device().space()) {
    pairs.push_back(solve(job_, first.gram, solver));
  } else {
    job_.progress.begin("eigenpairs");
    std::vector<ConstMatrixView> matrices;
    matrices.reserve(members.size());
    for (const Unsolved& unsolved : members) matrices.push_back(unsolved.gram.matrix);
    pairs = batched_eigenpairs(job_.backends, matrices, solver.vectors);
  }
  for (std::size_t at = 0; at < members.size(); ++at) {
    const auto& [member, gram] = members[at];
    const ComponentsPlan& plan = plan_of(member);
    table_.store(member, components_of(job_.backends.owner_of(gram.matrix), gram, pairs[at],
                                       plan.solver, plan.dims(), plan.precision()));
  }
}

}  // namespace gramscope::detail
