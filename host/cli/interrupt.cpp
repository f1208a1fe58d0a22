#include "cli/interrupt.hpp"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <thread>

namespace gramscope::cli {
namespace {

struct Watch {
  std::atomic<int> signal = 0;
  std::atomic<bool> saves = false;
  std::atomic<bool> save_wanted = false;
  sem_t arrived{};
  std::mutex mutex;
  std::function<void()> clean_up;
};

/// Never destroyed, because its thread outlives `main`.
Watch& watch() {
  static auto* const state = new Watch;
  return *state;
}

void on_signal(int number) {
  if (watch().signal != SIGINT) watch().signal = number;
  sem_post(&watch().arrived);
}

/// A caller that ignores a signal, as a shell does for a job in the background, means it for us.
void handle_unless_ignored(int number, void (*handler)(int)) {
  if (struct sigaction inherited{};
      sigaction(number, nullptr, &inherited) != 0 || inherited.sa_handler != SIG_IGN)
    std::signal(number, handler);
}

void exit_if_still_running() {
  while (sem_wait(&watch().arrived) != 0) {
  }
  // Slurm kills 30 seconds after its SIGTERM.
  for (int waited = 0; waited < 50 && (waited == 0 || !must_stop()); ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }
  const std::scoped_lock guard(watch().mutex);
  if (watch().clean_up) watch().clean_up();
  std::fputs("\ngramscope: interrupted\n", stderr);
  die_if_interrupted();
  _exit(128 + watch().signal);
}

}  // namespace

void watch_for_interrupts() {
  sem_init(&watch().arrived, 0, 0);
  handle_unless_ignored(SIGINT, on_signal);
  handle_unless_ignored(SIGTERM, on_signal);
  handle_unless_ignored(SIGUSR1, [](int) { watch().save_wanted = true; });
  // A limit on file size then shows as a failed write, with a message.
  std::signal(SIGXFSZ, SIG_IGN);
  std::thread(exit_if_still_running).detach();
}

void save_on_termination() { watch().saves = true; }

SaveRequest take_save_request() {
  if (watch().signal == SIGTERM) return SaveRequest::save_and_stop;
  return watch().save_wanted.exchange(false) ? SaveRequest::save : SaveRequest::none;
}

bool must_stop() { return watch().signal != 0 && !(watch().saves && watch().signal == SIGTERM); }

int pending_interrupt() { return watch().signal; }

void die_if_interrupted() {
  if (watch().signal != SIGINT) return;
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

void set_interrupt_clean_up(std::function<void()> clean_up) {
  const std::scoped_lock guard(watch().mutex);
  watch().clean_up = std::move(clean_up);
}

}  // namespace gramscope::cli
