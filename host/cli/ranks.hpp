// This process among those that a launcher started.
#pragma once

#include <string>

#include "gramscope/jobs.hpp"

namespace gramscope::cli {

/// Starts MPI where there are several ranks. Throws `invalid_input` if that is not possible.
Team join_ranks();

/// After a success, waits for the other ranks.
void leave_ranks();

/// Prints the message, once where all ranks fail alike, and ends any others. Returns `status`.
int fail_ranks(const std::string& message, int status);

}  // namespace gramscope::cli
