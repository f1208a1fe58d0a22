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
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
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
  // A limit on file size then shows as a failed write, with a message.
  std::signal(SIGXFSZ, SIG_IGN);
  std::thread(exit_if_still_running).detach();
}

int pending_interrupt() { return watch().signal; }

void set_interrupt_clean_up(std::function<void()> clean_up) {
  const std::scoped_lock guard(watch().mutex);
  watch().clean_up = std::move(clean_up);
}

}  // namespace gramscope::cli
