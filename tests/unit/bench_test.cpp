#include "gramscope/bench.hpp"

#include <cmath>

#include "bench/references.hpp"
#include "bench/workloads.hpp"
#include "support.hpp"

namespace gramscope::test {
namespace {

TEST(BenchSizes, RiseFourfoldFromATinyOneToTheFullOne) {
  for (const detail::WorkloadKind& kind : detail::workload_kinds()) {
    SCOPED_TRACE(kind.name);
    const auto work = [&](BenchSize size) {
      const bool is_kernel = kind.shrinking == detail::Shrinking::rows;
      const Index order = is_kernel ? size.rows : std::min(size.rows, size.cols);
      return static_cast<double>(size.repeats * size.rows * size.cols * order);
    };
    const std::vector<BenchSize> sizes = sizes_up_to(kind.full_size, kind.shrinking);
    EXPECT_EQ(sizes.back(), kind.full_size);
    EXPECT_LT(work(sizes.front()), 5e8);
    for (std::size_t at = 1; at < sizes.size(); ++at)
      EXPECT_NEAR(work(sizes[at]) / work(sizes[at - 1]), 4, 0.7);
  }
}

/// Times at 1, 2, 3, … rows. A cold call takes `start` more.
Scaling scaling_with(const Vector& seconds, double start) {
  Scaling scaling;
  for (const double time : seconds) {
    scaling.measurements.push_back({.size = {std::ssize(scaling.measurements) + 1, 1},
                                    .seconds = time,
                                    .cold_seconds = time + start});
  }
  return scaling;
}

TEST(BenchSpeedup, CountsAWinOnlyFromWhereItLasts) {
  const Scaling cpu = scaling_with({2, 2, 8, 32, 128}, 0);
  Scaling gpu = scaling_with({1, 3, 4, 8, 16, 32}, 50);
  Speedup found = detail::speedup_between(cpu, gpu).value();
  EXPECT_EQ(found.size.rows, 5);
  EXPECT_EQ(found.factor, 8);
  EXPECT_EQ(found.wins_warm_from.value().rows, 3);
  EXPECT_EQ(found.wins_cold_from.value().rows, 5);

  // A wrong result wins nothing.
  gpu.measurements[4].error = NAN;
  found = detail::speedup_between(cpu, gpu).value();
  EXPECT_EQ(found.factor, 4);
  EXPECT_FALSE(found.wins_cold_from);
  EXPECT_FALSE(detail::speedup_between(cpu, {}));
}

TEST(BenchChecks, SeeAWrongValueAndAWrongVector) {
  Context context({.device = "cpu"});
  const Walk walk{.steps = 30, .dims = 400, .alpha = 0.01};
  const Matrix data = trajectory_of(context, walk);
  const SimulationResult right = simulate(context, walk, {.precision = Precision::float64});
  detail::Job job(context);
  const auto errors = [&](const SimulationResult& result) {
    return std::minmax({simulation_error(job, result), components_error(job, data.view(), result)});
  };
  EXPECT_LT(errors(right).second, 1e-9);
  SimulationResult wrong = right;
  wrong.eigenvalues[7] *= 1.001;
  EXPECT_NEAR(errors(wrong).first, 1e-3, 1e-5);
  wrong = right;
  for (Index t = 0; t < walk.steps; ++t) wrong.scores(t, 0) += 0.005 * right.scores(t, 1);
  EXPECT_GT(errors(wrong).first, 5e-4);
  wrong.scores(3, 2) = NAN;
  EXPECT_TRUE(std::isnan(simulation_error(job, wrong)));
}

TEST(BenchChecks, SeeAWrongMemberEntryOrLabel) {
  Context context({.device = "cpu"});
  Ensemble ensemble = sweep(context, std::array{Walk{.steps = 12, .dims = 900}}, 5).ensembles[0];
  EXPECT_LT(detail::ensemble_error(context, ensemble), 1e-5);
  ensemble.eigenvalues(4, 10) *= 1.01;
  EXPECT_NEAR(detail::ensemble_error(context, ensemble), 0.01, 1e-4);
  ensemble.eigenvalues(1, 0) = NAN;
  EXPECT_TRUE(
      fails(ErrorKind::failed, "member 1", [&] { detail::ensemble_error(context, ensemble); }));

  // Two orthogonal unit rows have Φ = 1/2 with themselves, and 1/2π with each other.
  const detail::Job job(context);
  const std::array<float, 4> rows{1, 0, 0, 1};
  std::array<float, 4> entries{0.5F, 0.15915494F, 0.15915494F, 0.5F};
  const auto error = [&] {
    return relu_kernel_error(job.backends, view_of(rows.data(), 2, 2),
                             view_of(entries.data(), 2, 2));
  };
  EXPECT_LT(error(), 1e-7);
  entries[2] += 0.01F;
  EXPECT_NEAR(error(), 0.02, 1e-6);

  ClusterResult clusters;
  clusters.rows = {0, 1, 2, 3};
  clusters.labels = {1, 0, 1, 1};
  EXPECT_EQ(detail::clustering_error(clusters, 2), 0.25);
  EXPECT_TRUE(fails(ErrorKind::failed, "no verdict", [] { detail::check_unit_walk_verdict({}); }));
}

TEST(Bench, StopsWhenAskedAndPassesOnWhatTheCallerThrows) {
  const BenchOptions tiny{.jobs = {"walk"}, .cpu_seconds = 0};
  EXPECT_TRUE(fails(ErrorKind::interrupted, "", [&] {
    benchmark({.device = "cpu", .progress = [](const Progress&) { return false; }}, tiny);
  }));
  const auto throwing = [](const Progress&) -> bool { throw std::domain_error("the caller's"); };
  EXPECT_THROW(benchmark({.device = "cpu", .progress = throwing}, tiny), std::domain_error);
}

TEST(Bench, GivesAContextThatPlansAndRunsNothing) {
  const TemporaryFolder folder;
  const std::filesystem::path result = folder.write(
      "result.json", to_json(benchmark({.device = "cpu"}, {.jobs = {"walk"}, .cpu_seconds = 0})));
  Context context = planning_context(result);
  const Walk walk{.steps = 20, .dims = 300};
  EXPECT_EQ(plan_simulate(context, walk).operations, 20 * 20 * 300);
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "runs nothing", [&] { simulate(context, walk); }));
}

}  // namespace
}  // namespace gramscope::test
