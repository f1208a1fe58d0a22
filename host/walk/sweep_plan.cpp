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
Index members_in_group(Hardware& hardware, Index order, Index members) {
  constexpr Index kMostMembers = 512;
  const Traits& device = hardware.device;
  const double room =
      std::min(hardware.budget.available() / 4, 2 * static_cast<double>(device.ideal_panel_bytes));
  const Index most = std::min({members, kMostMembers, largest_eigh_batch(device, order)});
  for (Index group = most; group > 1; group /= 2) {
    const double bytes = 3 * bytes_of(group * order, order) + eigh_bytes(device, order, 1, group);
    if (bytes > room) continue;
    hardware.budget.reserve(bytes, "the members that are solved together");
    return group;
  }
  return 1;
}

/// One repeat's noise and its product, as a batch holds them.
double repeat_bytes(const Hardware& hardware, const Walk& walk, ElementType product) {
  const PanelCost cost = NoiseReducer::cost(hardware, walk.steps, product);
  return 2 * bytes_of(walk.steps, walk.steps) + cost.line_bytes * static_cast<double>(walk.dims + 64);
}

Index repeats_in_batch(const Hardware& hardware, const Walk& walk, ElementType product) {
  constexpr Index kMostSteps = 256;
  constexpr double kMostRepeats = 256;
  if (walk.steps > kMostSteps) return 1;
  const double room = std::min(static_cast<double>(hardware.device.ideal_panel_bytes),
                               hardware.budget.available() / 4);
  return static_cast<Index>(
      std::clamp(room / repeat_bytes(hardware, walk, product), 1.0, kMostRepeats));
}

Plan summarise(const Hardware& hardware, std::span<const Walk> walks, Index repeats,
               const SweepPlan& plan) {
  // The mode that is reported is the coarsest that any setting runs in.
  const WalkPlan& coarsest = *std::ranges::max_element(
      plan.settings, {}, [](const WalkPlan& setting) { return setting.components.precision(); });
  Plan all = begin_summary(fmt::format("{} of {} each", counted(std::ssize(walks), "walk"),
                                       counted(repeats, "repeat")),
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
    if (reuses_noise) continue;
    pass.panels += repeats * one.panels;
    all.operations += times * one.operations;
    all.traffic += times * one.traffic;
    member_seconds += one.seconds - hardware.device.start_seconds - solver.seconds;
  }
  add_pass(all, pass);
  all.seconds += times * member_seconds / (plan.splits_columns ? 1 : hardware.ranks);
  if (plan.batch > 1) {
    const ElementType product = plan.settings[0].components.sum.arithmetic.product;
    raise_memory(all, hardware,
                 static_cast<double>(std::min(plan.batch, repeats)) *
                     repeat_bytes(hardware, walks[0], product));
  }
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
  plan.splits_columns =
      std::ranges::all_of(walks, [&](const Walk& walk) { return is_worth_splitting(walk, repeats); });
  if (!plan.splits_columns)
    plan.group = members_in_group(hardware, longest, repeats * std::ssize(walks));
  Hardware for_a_member = hardware;
  if (!plan.splits_columns) for_a_member.ranks = 1;
  for (const Walk& walk : walks) plan.settings.push_back(make_walk_plan(for_a_member, walk, options));

  const bool share_noise =
      std::ranges::all_of(walks, [&](const Walk& walk) { return have_same_noise(walk, walks[0]); });
  if (share_noise && !plan.splits_columns) {
    plan.batch =
        repeats_in_batch(hardware, walks[0], plan.settings[0].components.sum.arithmetic.product);
  }
  const Index batched = plan.batch > 1 ? plan.batch * std::ssize(walks) : 1;
  plan.members_per_call = std::max(plan.group, std::min(batched, kMostBetweenSaves));
  plan.summary = summarise(hardware, walks, repeats, plan);
  if (!plan.splits_columns) plan.summary.traffic = table_bytes;
  return plan;
}

}  // namespace gramscope::detail
