#include "cli/ranks.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <thread>

#include "gramscope/context.hpp"
#include "gramscope/error.hpp"
#include "mpi/module.hpp"

namespace gramscope::cli {
namespace {

const MpiModule* started_mpi = nullptr;
int own_rank = 0;

[[noreturn]] void refuse_launch(const std::string& reason) {
  throw Error(
      ErrorKind::invalid_input,
      fmt::format("launched as {} ranks, but {}; start one process, or set GRAMSCOPE_MPI=off "
                  "if these are separate jobs",
                  launched_ranks(), reason));
}

const MpiModule& load_mpi_module() {
  Dl_info library{};
  dladdr(version().data(), &library);
  const auto path =
      std::filesystem::path(library.dli_fname).replace_filename("libgramscope_mpi.so");
  if (std::error_code error; !std::filesystem::exists(path, error))
    refuse_launch("this build has no MPI");
  // Open MPI's own plug-ins look for its symbols globally.
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  const void* symbol = handle != nullptr ? dlsym(handle, kMpiModuleSymbol) : nullptr;
  if (symbol == nullptr) refuse_launch(std::string("MPI does not load: ") + dlerror());
  const auto& module = *static_cast<const MpiModule*>(symbol);
  if (module.version != version()) refuse_launch(path.string() + " is of another version");
  return module;
}

}  // namespace

int launched_ranks() {
  if (const char* use = std::getenv("GRAMSCOPE_MPI");
      use != nullptr && std::string_view(use) == "off")
    return 1;
  // Not SLURM_NTASKS, which a batch script's single process has too.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* size = std::getenv(name)) return std::max(std::atoi(size), 1);
  }
  return 1;
}

Team join_ranks() {
  if (launched_ranks() == 1) return {};
  const MpiModule& module = load_mpi_module();
  Team team = module.start();
  started_mpi = &module;
  own_rank = team.rank;
  if (team.size != launched_ranks()) {
    refuse_launch(
        fmt::format("MPI sees {}: use the launcher of the MPI that this was built with, or "
                    "srun --mpi=pmix",
                    team.size));
  }
  return team;
}

void leave_ranks() {
  if (started_mpi != nullptr) started_mpi->finish();
}

int fail_ranks(const std::string& message, int status) {
  // Where rank 0 fails too, it ends the job meanwhile, after it has tidied its folder.
  if (own_rank != 0) std::this_thread::sleep_for(std::chrono::seconds(2));
  const std::string who = own_rank != 0 ? fmt::format("rank {}: ", own_rank) : "";
  std::fprintf(stderr, "gramscope: %s%s\n", who.c_str(), message.c_str());
  if (started_mpi != nullptr) started_mpi->abort(status);
  return status;
}

}  // namespace gramscope::cli
