// MPI's default error handler ends the job, so no status is checked here.
#include <mpi.h>
#include <sched.h>

#include <vector>

#include "gramscope/export.hpp"
#include "mpi/module.hpp"

namespace gramscope::cli {
namespace {

int count_core_sharers(MPI_Comm node, int ranks) {
  cpu_set_t own;
  CPU_ZERO(&own);
  sched_getaffinity(0, sizeof own, &own);
  std::vector<cpu_set_t> all(ranks);
  MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, node);
  int sharers = 0;
  for (cpu_set_t& other : all) {
    CPU_AND(&other, &other, &own);
    if (CPU_COUNT(&other) > 0) ++sharers;
  }
  return std::max(sharers, 1);
}

Team start() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  Team team;
  MPI_Comm_rank(MPI_COMM_WORLD, &team.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &team.size);
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, team.rank, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &team.local_rank);
  MPI_Comm_size(node, &team.local_size);
  team.core_sharers = count_core_sharers(node, team.local_size);
  MPI_Comm_free(&node);
  team.sum = [](std::span<double> values) {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
  };
  return team;
}

void finish() {
  // Rank 0 may still fail in writing, and could not end ranks that have left MPI.
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}

void abort_all(int status) { MPI_Abort(MPI_COMM_WORLD, status); }

}  // namespace

extern "C" GRAMSCOPE_API const MpiModule gramscope_mpi_module{GRAMSCOPE_VERSION, start, finish,
                                                              abort_all};

}  // namespace gramscope::cli
