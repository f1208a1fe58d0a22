// What the program and its MPI module, which is loaded only under a launcher, know of each other.
#pragma once

#include "gramscope/jobs.hpp"

namespace gramscope::cli {

struct MpiModule {
  /// Comes first, and must equal the program's.
  const char* version;
  Team (*start)();
  /// Waits for the other ranks.
  void (*finish)();
  /// Ends every rank.
  void (*abort)(int status);
};

inline constexpr const char* kMpiModuleSymbol = "gramscope_mpi_module";

}  // namespace gramscope::cli
