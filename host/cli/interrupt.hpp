#pragma once

#include <functional>

#include "gramscope/jobs.hpp"

namespace gramscope::cli {

/// From now on SIGINT and SIGTERM ask the run to stop. If it is inside a library call and has not
/// stopped half a second later, the clean-up runs on another thread and the process exits. A
/// signal that was inherited as ignored stays so.
void watch_for_interrupts();

/// From now on SIGTERM asks for a save before the stop, and allows 25 seconds for it.
void save_on_termination();

/// What SIGTERM and SIGUSR1 have asked for. It reports each SIGUSR1 once.
SaveRequest take_save_request();

/// Whether the run should stop without saving.
bool must_stop();

/// The signal that arrived, or 0.
int pending_interrupt();

/// After Ctrl-C, ends the process by that signal. A shell takes any exit status to mean that the
/// program has dealt with it, and goes on with its script.
void die_if_interrupted();

/// Replaces the clean-up, after any that is running has ended.
void set_interrupt_clean_up(std::function<void()> clean_up);

}  // namespace gramscope::cli
