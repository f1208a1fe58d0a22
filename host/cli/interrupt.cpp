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
  watch().signal = number;
  sem_post(&watch().arrived);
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
  _exit(128 + watch().signal);
}

}  // namespace

void watch_for_interrupts() {
  sem_init(&watch().arrived, 0, 0);
  std::signal(SIGINT, on_signal);
  std::signal(SIGTERM, on_signal);
  std::signal(SIGUSR1, [](int) { watch().save_wanted = true; });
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

void set_interrupt_clean_up(std::function<void()> clean_up) {
  const std::scoped_lock guard(watch().mutex);
  watch().clean_up = std::move(clean_up);
}

}  // namespace gramscope::cli
