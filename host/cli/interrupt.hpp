#pragma once

#include <functional>

namespace gramscope::cli {

/// From now on SIGINT and SIGTERM ask the run to stop. If it is inside a library call and has not
/// stopped half a second later, the clean-up runs on another thread and the process exits.
void watch_for_interrupts();

/// The signal that arrived, or 0.
int pending_interrupt();

/// Replaces the clean-up, after any that is running has ended.
void set_interrupt_clean_up(std::function<void()> clean_up);

}  // namespace gramscope::cli
