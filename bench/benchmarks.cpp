#include "benchmarks.hpp"

#include "core/eigenpairs.hpp"
#include "core/symmetric.hpp"

namespace gramscope::bench {

using namespace detail;

benchmark::internal::Benchmark* add(const std::string& device, const std::string& name,
                                    const std::function<void(benchmark::State&, Context&)>& body) {
  const auto run = [device, body](benchmark::State& state) {
    try {
      Context context({.device = device});
      body(state, context);
    } catch (const Error& error) {
      state.SkipWithError(error.what());
    }
  };
  return benchmark::RegisterBenchmark((device + "/" + name).c_str(), run)
      ->UseRealTime()
      ->Unit(benchmark::kMillisecond);
}

void time_stage(benchmark::State& state, Backend& device, const char* unit, double amount,
                const std::function<void()>& work) {
  work();
  device.runtime().synchronize();
  while (state.KeepRunning()) {
    work();
    device.runtime().synchronize();
  }
  state.counters[unit] = {amount, benchmark::Counter::kIsIterationInvariantRate};
}

ElementType choose_products(benchmark::State& state, Job& job, std::int64_t mode) {
  const ElementType type = plain_arithmetic(job.hardware(), static_cast<Precision>(mode)).product;
  state.SetLabel(std::to_string(8 * size_of(type)) + "-bit");
  return type;
}

double solve(Job& job, ConstMatrixView matrix, Index count, bool all_values) {
  const SolverPlan solver = plan_solver(job.device().traits(), matrix.rows, count, all_values);
  return leading_eigenpairs(job.backends, matrix, solver, job.budget, job.progress.callback())
      .values[0];
}

Array walk_like_matrix(Backend& device, Index order) {
  Array matrix(device, order, order);
  Array spare(device, order, order);
  device.noise({}, spare);
  device.product(spare, spare, {.lower = true}, matrix);
  device.symmetrize(matrix, nullptr, nullptr);
  filter_both_sides(device, {.alpha = 0.01}, matrix, spare);
  return matrix;
}

}  // namespace gramscope::bench
