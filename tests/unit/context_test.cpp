#include <thread>

#include "cpu/machine.hpp"
#include "support.hpp"

namespace gramscope::test {
namespace {

TEST(Context, RefusesBadOptions) {
  for (const char* device : {"gpu", "cuda:", "cuda:-1", "cuda:0x", ""}) {
    EXPECT_TRUE(
        fails(ErrorKind::invalid_input, "unknown device", [&] { Context({.device = device}); }));
  }
  EXPECT_TRUE(fails(ErrorKind::invalid_input, "threads", [] { Context({.threads = -1}); }));
}

TEST(Machine, RespectsTheTightestCgroup) {
  const TemporaryFolder root;
  root.write("proc/meminfo", "MemTotal: 900000 kB\nMemAvailable: 500000 kB\n");
  EXPECT_EQ(detail::free_host_memory(root / ""), 512'000'000);
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/memory.max", "3000000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 1000000\nfile 1900000\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  EXPECT_EQ(detail::free_host_memory(root / ""), 2'000'000);
  root.write("sys/fs/cgroup/job/cpu.max", "50000 100000\n");
  if (std::getenv("OMP_NUM_THREADS") == nullptr) {
    EXPECT_EQ(detail::default_threads(root / ""), 1);
    EXPECT_EQ(detail::default_threads("/", {.core_sharers = 4096}), 1);
  }

  root.write("proc/self/cgroup", "4:cpu,cpuacct:/other\n3:memory:/old\n");
  root.write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(detail::free_host_memory(root / ""), 7000);
}

using Contexts = DeviceTest;
GRAMSCOPE_RUN_ON(Contexts, devices());

TEST_P(Contexts, AreIndependentOnDifferentThreads) {
  const auto spectrum = [this](std::uint64_t seed) {
    Context own = make_context({.threads = 1});
    return simulate(own, {.steps = 20, .dims = 500, .seed = seed}).eigenvalues;
  };
  std::array<Vector, 3> results;
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (std::size_t seed = 0; seed < results.size(); ++seed) {
      threads.emplace_back([&, seed] { results[seed] = spectrum(seed); });
    }
  }
  for (std::size_t seed = 0; seed < results.size(); ++seed)
    EXPECT_EQ(results[seed], spectrum(seed));
  EXPECT_NE(results[0], results[1]);
}

TEST_P(Contexts, PassTheDoctorsChecks) {
  const std::string subject = GetParam() == "cpu" ? "cpu check" : "cuda:0 check";
  const std::vector<Finding> findings = diagnose();
  EXPECT_EQ(std::ranges::count(findings, subject, &Finding::subject), 1);
  for (const Finding& finding : findings) EXPECT_FALSE(finding.failed) << finding.text;
}

}  // namespace
}  // namespace gramscope::test
