// Times the CPU, and the GPU where there is one.
#include <iostream>

#include "benchmarks.hpp"

namespace gramscope::bench {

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

}  // namespace gramscope::bench

int main(int count, char** words) {
  using namespace gramscope;
  benchmark::Initialize(&count, words);
  if (benchmark::ReportUnrecognizedArguments(count, words)) return 2;
  for (const char* device : {"cpu", "cuda"}) {
    try {
      benchmark::AddCustomContext(device, Context({.device = device}).device());
    } catch (const Error& error) {
      std::cerr << "No GPU figures: " << error.what() << "\n";
      continue;
    }
    bench::add_stages(device);
    bench::add_jobs(device);
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
