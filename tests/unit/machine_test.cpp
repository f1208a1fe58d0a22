#include "cpu/machine.hpp"

#include "support.hpp"

namespace gramscope::test {
namespace {

TEST(Machine, CountsSharedMemoryAsUsed) {
  const TemporaryFolder root;
  root.write("proc/meminfo", "MemAvailable: 500000 kB\n");
  root.write("proc/self/cgroup", "0::/job\n");
  root.write("sys/fs/cgroup/job/memory.max", "9000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 7000\nshmem 5000\nshmem_thp 0\n");
  EXPECT_EQ(detail::free_host_memory(root / ""), 3000);

  root.write("proc/self/cgroup", "3:memory:/old\n");
  root.write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "9000\n");
  root.write("sys/fs/cgroup/memory/old/memory.stat",
             "rss 1\nshmem 2\ntotal_cache 7000\ntotal_rss 1000\ntotal_shmem 6000\n");
  EXPECT_EQ(detail::free_host_memory(root / ""), 2000);
}

}  // namespace
}  // namespace gramscope::test
