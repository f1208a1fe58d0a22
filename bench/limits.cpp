// What the hardware can do at most, which the stages are held against.
#include "bench/limits.hpp"

#include "benchmarks.hpp"

namespace gramscope::bench {
namespace {

using namespace detail;

constexpr double kSecondsForALimit = 0.25;

void peak(benchmark::State& state, Context& context) {
  Job job(context);
  const ElementType type = choose_products(state, job, state.range(0));
  while (state.KeepRunning()) state.counters["flop"] = product_limit(job, type, kSecondsForALimit);
}

void bandwidth(benchmark::State& state, Context& context) {
  Job job(context);
  while (state.KeepRunning()) state.counters["bytes"] = copy_limit(job, kSecondsForALimit);
}

}  // namespace

void add_limits(const std::string& device) {
  add(device, "peak", peak)->ArgName("mode")->DenseRange(0, 2);
  add(device, "bandwidth", bandwidth);
}

}  // namespace gramscope::bench
