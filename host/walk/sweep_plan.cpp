#include "walk/sweep_plan.hpp"

#include "core/cost_model.hpp"
#include "core/text.hpp"
#include "walk/member_table.hpp"
#include "walk/noise_gram.hpp"

namespace gramscope::detail {
namespace {

/// It must not depend on the hardware or the number of ranks, which may change at a restart.
bool is_worth_splitting(const Walk& walk, Index repeats) {
  const double operations = bytes_of(walk.steps, walk.steps) / 8 * static_cast<double>(walk.dims);
  return walk.method == Method::direct && walk.steps <= walk.dims &&
         (operations >= 1e13 || (walk.dims >= 1'000'000 && repeats <= 8));
}

/// Reserves the memory for their matrices.
Index members_in_group(Hardware& hardware, Index order, Index components, Index members) {
  constexpr Index kMostMembers = 512;
  const Traits& device = hardware.device;
  const double room =
      std::min(hardware.budget.available() / 4, 2 * static_cast<double>(device.ideal_panel_bytes));
  const Index most = std::min({members, kMostMembers, largest_eigh_batch(device, order)});
  for (Index group = most; group > 1; group /= 2) {
    // Each has its noise, its Gram matrix and a spare one; and so for the vectors of its
    // self-check.
    const double bytes = 3 * bytes_of(group * (order + std::min(components, order)), order) +
                         eigh_bytes(device, order, 1, group);
    if (bytes > room) continue;
    hardware.budget.reserve(bytes, "the members that are solved together");
    return group;
  }
  return 1;
}

/// What a batch holds of one repeat: its noise beside the product, and later two more matrices.
double repeat_bytes(const Hardware& hardware, const Walk& walk, const WalkPlan& plan) {
  const Index cols = plan.route == WalkPlan::Route::wishart ? walk.steps + 1 : walk.dims;
  const PanelCost cost =
      NoiseReducer::cost(hardware, walk.steps, plan.components.sum.arithmetic.product);
  const double matrix = bytes_of(walk.steps + 4, walk.steps);
  return matrix + std::max(cost.line_bytes * static_cast<double>(cols + 64), 2 * matrix);
}

Index repeats_in_batch(const Hardware& hardware, const Walk& walk, const WalkPlan& plan) {
  constexpr Index kMostSteps = 256;
  constexpr double kMostRepeats = 256;
  const bool filters_noise =
      plan.route == WalkPlan::Route::noise || plan.route == WalkPlan::Route::wishart;
  if (!filters_noise || walk.steps > kMostSteps) return 1;
  const double room = std::min(static_cast<double>(hardware.device.ideal_panel_bytes),
                               hardware.budget.available() / 4);
  return static_cast<Index>(
      std::clamp(room / repeat_bytes(hardware, walk, plan), 1.0, kMostRepeats));
}

Plan summarise(const Hardware& hardware, std::span<const Walk> walks, Index repeats,
               const SweepPlan& plan) {
  // The mode that is reported is the coarsest that any setting runs in.
  const WalkPlan& coarsest = *std::ranges::max_element(
      plan.settings, {}, [](const WalkPlan& setting) { return setting.components.precision(); });
  Plan all = begin_summary(
      fmt::format("{} of {} each", counted(std::ssize(walks), "walk"), counted(repeats, "repeat")),
      hardware, coarsest.components.sum.arithmetic);
  const auto times = static_cast<double>(repeats);
  Pass pass = std::ranges::max_element(plan.settings, {}, [](const WalkPlan& setting) {
                return setting.summary.memory;
              })->summary.passes[0];
  pass.panels = 0;
  double member_seconds = 0;
  for (std::size_t at = 0; at < walks.size(); ++at) {
    const Plan& one = plan.settings[at].summary;
    const SolverPlan& solver = plan.settings[at].components.solver;
    const double solving =
        plan.group > 1 ? batched_solver_seconds(hardware.device, solver.order) : solver.seconds;
    const bool reuses_noise = at > 0 && have_same_noise(walks[at - 1], walks[at]);
    member_seconds += solving;
    all.seconds += prediction_seconds(hardware, walks[at], solver.vectors);
    all.memory = std::max(all.memory, one.memory);
    all.host_memory = std::max(all.host_memory, one.host_memory);
    all.solver = plan.group > 1 ? "batched dense" : one.solver;
    if (!one.fallback.empty()) all.fallback = one.fallback;
    if (const Index batch = std::min(plan.batches[at], repeats); batch > 1) {
      raise_memory(
          all, hardware,
          static_cast<double>(batch) * repeat_bytes(hardware, walks[at], plan.settings[at]));
    }
    if (reuses_noise) continue;
    pass.panels += repeats * one.panels;
    all.operations += times * one.operations;
    all.traffic += times * one.traffic;
    member_seconds += one.seconds - hardware.device.start_seconds - solver.seconds;
  }
  add_pass(all, pass);
  all.seconds += times * member_seconds / (plan.splits_columns ? 1 : hardware.ranks);
  return all;
}

}  // namespace

bool have_same_noise(const Walk& one, const Walk& other) {
  const auto multiplies_noise = [](const Walk& walk) {
    return walk.method == Method::direct && is_isotropic(walk) && walk.steps <= walk.dims;
  };
  const auto key = [](const Walk& walk) {
    return std::tuple(walk.steps, walk.dims, walk.seed, walk.repeat, walk.noise.law,
                      walk.noise.degrees);
  };
  return multiplies_noise(one) && multiplies_noise(other) && key(one) == key(other);
}

SweepPlan make_sweep_plan(Hardware hardware, std::span<const Walk> walks, Index repeats,
                          const PcaOptions& options) {
  constexpr Index kMostBetweenSaves = 256;
  Index longest = 0;
  for (const Walk& walk : walks) {
    const Index order = std::min(walk.steps, walk.dims);
    plan_pca_solver(hardware, walk.steps, walk.dims, options, bytes_of(order, order));
    longest = std::max(longest, order);
  }
  const double table_bytes = bytes_of(repeats, MemberTable::row_size(walks, options));
  hardware.budget.reserve_on_host(2 * table_bytes, "the table of all members");
  hardware.budget.reserve(bytes_of(longest, longest), "the noise that members share");

  SweepPlan plan;
  plan.splits_columns = std::ranges::all_of(
      walks, [&](const Walk& walk) { return is_worth_splitting(walk, repeats); });
  if (!plan.splits_columns)
    plan.group =
        members_in_group(hardware, longest, options.components, repeats * std::ssize(walks));
  Hardware for_a_member = hardware;
  if (!plan.splits_columns) for_a_member.ranks = 1;
  for (const Walk& walk : walks) {
    const WalkPlan& setting =
        plan.settings.emplace_back(make_walk_plan(for_a_member, walk, options));
    plan.batches.push_back(plan.splits_columns ? 1 : repeats_in_batch(hardware, walk, setting));
  }
  // Only members that are small enough for batches are so quick that many may go unsaved.
  const Index shortest_batch = std::ranges::min(plan.batches);
  const Index batched =
      shortest_batch > 1 ? std::min(shortest_batch * std::ssize(walks), kMostBetweenSaves) : 1;
  plan.members_per_call = plan.group > 1 ? plan.group : batched;
  plan.summary = summarise(hardware, walks, repeats, plan);
  if (!plan.splits_columns) plan.summary.traffic = table_bytes;
  return plan;
}

}  // namespace gramscope::detail
