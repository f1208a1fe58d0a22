#include <cmath>
#include <fstream>

#include "benchmarks.hpp"

namespace gramscope::bench {
namespace {

void reset_peak_memory() { std::ofstream("/proc/self/clear_refs") << "5"; }

double peak_memory_mib() {
  std::ifstream status("/proc/self/status");
  for (std::string word; word != "VmHWM:" && status >> word;) {
  }
  double kibibytes = NAN;
  status >> kibibytes;
  return kibibytes / 1024;
}

void add_simulation(const std::string& device, const std::string& variant, const Walk& walk,
                    const PcaOptions& options = {}) {
  const std::string name =
      "simulate/" + std::to_string(walk.steps) + "x" + std::to_string(walk.dims) + variant;
  add(device, name, [=](benchmark::State& state, Context& context) {
    // The first call on a GPU loads kernels and starts libraries.
    simulate(context, {.steps = 300, .dims = 3000}, options);
    reset_peak_memory();
    SimulationResult result;
    while (state.KeepRunning()) result = simulate(context, walk, options);
    if (!(std::abs(result.eigenvalues[0] / result.prediction.eigenvalues[0] - 1) < 0.05)) {
      state.SkipWithError("the first eigenvalue is far from its prediction");
    }
    const auto steps = static_cast<double>(walk.steps);
    const std::string& product = result.run.product;
    state.SetLabel(product.substr(product.size() - 2) + "-bit");
    state.counters["flop"] = {steps * steps * static_cast<double>(walk.dims),
                              benchmark::Counter::kIsIterationInvariantRate};
    state.counters["peak_MiB"] = peak_memory_mib();
  });
}

void prediction(benchmark::State& state, Context& /*context*/) {
  while (state.KeepRunning()) predict({.steps = 3000, .dims = 30'000, .alpha = 0.01}, 10);
  state.counters["solves"] = {1, benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace

void add_jobs(const std::string& device) {
  const Walk confined{.steps = 3000, .dims = 30'000, .alpha = 0.01};
  add_simulation(device, "", confined);
  add_simulation(device, "/top", confined, {.spectrum = Spectrum::top});
  add_simulation(device, "/fast", confined, {.precision = Precision::fast});
  add_simulation(device, "", {.steps = 500, .dims = 3'000'000});
  if (device == "cpu") add(device, "predict/3000", prediction);
}

}  // namespace gramscope::bench
