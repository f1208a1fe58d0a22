// Times the CPU, and the GPU where there is one.
#include <iostream>

#include "benchmarks.hpp"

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
    bench::add_limits(device);
    bench::add_stages(device);
    bench::add_jobs(device);
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
