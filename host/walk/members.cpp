#include "walk/members.hpp"

#include <cmath>
#include <numbers>

#include "core/symmetric.hpp"
#include "pca/components.hpp"
#include "pca/covariance.hpp"
#include "walk/trajectory.hpp"

namespace gramscope::detail {
namespace {

/// For a stack with `count` unit eigenvectors of each matrix: the overlap of vector k, counted from
/// 1, with the unit cosine √(2/n) cos(πk (t + ½) / n). Its square is the cosine content.
std::vector<double> cosine_overlaps(Backend& device, ConstMatrixView vectors, Index count) {
  const auto n = static_cast<double>(vectors.cols);
  Matrix cosines(count, vectors.cols);
  for (Index k = 0; k < count; ++k) {
    const double frequency = std::numbers::pi * static_cast<double>(k + 1) / n;
    for (Index t = 0; t < vectors.cols; ++t)
      cosines(k, t) = std::cos(frequency * (static_cast<double>(t) + 0.5));
  }
  const Array overlaps(device, vectors.rows, count);
  device.gemm(std::sqrt(2 / n), vectors, Transpose::no, upload(device, cosines.view()),
              Transpose::yes, 0, overlaps);
  return download_values(device, diagonals_of(device, overlaps));
}

}  // namespace

void Members::work(Interval members, Interval /*next*/) {
  Driver within_member = Driver::alone(job_);
  run(within_member, members);
  job_.progress.begin("members");
}

void Members::run(Driver& driver, Interval members, const Stage& stage) {
  const Index total = members.second - members.first;
  Index done = 0;
  for (const Batch& batch : batches_of(members)) {
    const ProgressMeter::Subrange subrange(job_.progress, done, batch.count, total);
    start(driver, batch, stage);
    done += batch.count;
  }
  const ProgressMeter::Subrange at_the_end(job_.progress, total, 0, total);
  for (auto& [order, same_order] : std::exchange(waiting_, {})) solve_together(same_order);
}

/// In an order in which batches with the same noise follow one another.
std::vector<Members::Batch> Members::batches_of(Interval members) const {
  const Index settings = std::ssize(walks_);
  std::vector<Batch> batches;
  // Settings `first` to `end` share their noise.
  const auto add = [&](Index first, Index end, Index first_repeat, Index repeats) {
    const Index length = ceil_div(repeats, ceil_div(repeats, plan_.batches[first]));
    for (Index done = 0; done < repeats; done += length) {
      for (Index setting = first; setting < end; ++setting)
        batches.push_back({setting, first_repeat + done, std::min(length, repeats - done)});
    }
  };
  for (Index member = members.first; member < members.second;) {
    // Either whole repeats of all settings, or a part of one.
    const Index left = members.second - member;
    const Index first = member % settings;
    const Index end = std::min(settings, first + left);
    const Index repeats = end - first == settings ? left / settings : 1;
    for (Index lead = first, next = first + 1; lead < end; lead = next++) {
      while (next < end && have_same_noise(walks_[lead], walks_[next])) ++next;
      add(lead, next, member / settings, repeats);
    }
    member += repeats * (end - first);
  }
  return batches;
}

/// Takes the batch as far as it goes without the other batches of its group.
void Members::start(Driver& driver, const Batch& batch, const Stage& stage) {
  using enum WalkPlan::Route;
  Walk walk = walks_[batch.setting];
  walk.repeat += batch.first_repeat;
  const WalkPlan& plan = plan_.settings[batch.setting];
  job_.progress.begin("gram");
  const bool has_noise = batch.first_repeat == with_noise_.first_repeat &&
                         batch.count == with_noise_.count &&
                         have_same_noise(walks_[with_noise_.setting], walks_[batch.setting]);
  if (!has_noise) noise_ = {};
  with_noise_ = batch;

  if (plan.route == covariance) {
    WalkPanels panels(job_, walk, ElementType::float64);
    return table_.store(member_of(batch, 0),
                        tall_components(job_, driver, panels, plan.components));
  }
  Unsolved unsolved{
      batch, plan.route == trajectory
                 ? gram_of(job_, driver, walk, plan, stage).centred
                 : filter_repeats(job_.device(), walk, noise_for(driver, walk, batch, stage))};
  if (plan_.group == 1) return solve_each(unsolved);
  waiting_[walk.steps].push_back(std::move(unsolved));
}

NoiseGram Members::noise_for(Driver& driver, const Walk& walk, const Batch& batch,
                             const Stage& stage) {
  if (plan_.settings[batch.setting].route == WalkPlan::Route::wishart)
    return draw_wishart(job_.backends, walk, Purpose::wishart, walk.repeat, batch.count);
  if (noise_.lower.data == nullptr) {
    const SumPlan& plan = plan_of(batch).sum;
    noise_ = batch.count > 1
                 ? multiply_repeats(job_.device(), walk, batch.count, plan.arithmetic.product)
                 : sum_noise(job_, driver, walk, plan, stage);
  }
  // A copy, since the next setting may share it.
  return {upload(job_.device(), noise_.lower), noise_.moments, noise_.products, noise_.trace_error,
          noise_.error};
}

void Members::solve_each(const Unsolved& unsolved) {
  const SolverPlan& solver = plan_of(unsolved.batch).solver;
  const Index count = unsolved.batch.count;
  for (Index item = 0; item < count; ++item) {
    const ProgressMeter::Subrange subrange(job_.progress, item, 1, count);
    job_.progress.begin("eigenpairs");
    const Eigenpairs pairs = leading_eigenpairs(
        job_.backends, rows_of(unsolved.grams.matrix, item * solver.order, solver.order), solver,
        job_.budget, job_.progress.callback());
    store(unsolved, item, pairs,
          cosine_overlaps(job_.device(), pairs.vectors, solver.vectors).data());
  }
}

void Members::solve_together(std::vector<Unsolved>& same_order) {
  Backend& device = job_.device();
  const SolverPlan& solver = plan_of(same_order[0].batch).solver;
  Index count = 0;
  for (const Unsolved& unsolved : same_order) count += unsolved.batch.count;
  if (count == 1) return solve_each(same_order[0]);

  job_.progress.begin("eigenpairs");
  const Array stack(device, count * solver.order, solver.order);
  Index top = 0;
  for (Unsolved& unsolved : same_order) {
    const Array matrices = std::move(unsolved.grams.matrix);
    device.copy(matrices, rows_of(stack, top, matrices.rows));
    top += matrices.rows;
  }
  const auto [pairs, vectors] =
      batched_eigenpairs(device, stack, solver.vectors, job_.progress.callback());
  const std::vector<double> overlaps = cosine_overlaps(device, vectors, solver.vectors);
  Index place = 0;
  for (const Unsolved& unsolved : same_order) {
    for (Index item = 0; item < unsolved.batch.count; ++item, ++place)
      store(unsolved, item, pairs[place], &overlaps[place * solver.vectors]);
  }
}

void Members::store(const Unsolved& unsolved, Index item, const Eigenpairs& pairs,
                    const double* overlaps) {
  const ComponentsPlan& plan = plan_of(unsolved.batch);
  Components components = spectrum_of(unsolved.grams, pairs, plan.solver, plan.solver.order,
                                      plan.dims(), plan.precision());
  components.cosine_content.resize(plan.solver.vectors);
  // Without variance the scores are zero, and hold no cosine.
  for (Index k = 0; k < plan.solver.vectors && components.eigenvalues[k] > 0; ++k)
    components.cosine_content[k] = std::min(1.0, overlaps[k] * overlaps[k]);
  table_.store(member_of(unsolved.batch, item), components);
}

}  // namespace gramscope::detail
