#pragma once

namespace gramscope::cli {

/// OpenMP reads its settings when it is loaded, so where the user has chosen none, this starts the
/// program again with ours. It returns if that is not needed or not possible.
void restart_with_short_spins(char** words);

}  // namespace gramscope::cli
