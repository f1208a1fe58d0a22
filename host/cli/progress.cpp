#include "cli/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace gramscope::cli {
namespace {

using namespace std::chrono_literals;

std::string format_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::ceil(seconds));
  if (seconds < 6000) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

ProgressDisplay::ProgressDisplay()
    : terminal_(isatty(STDERR_FILENO) != 0),
      next_update_(Clock::now() + (terminal_ ? 500ms : 3s)) {}

void ProgressDisplay::update(const Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (progress.stage != stage_ || progress.fraction == 0) {
    stage_ = progress.stage;
    stage_start_ = now;
  }
  if (now < next_update_) return;
  const double fraction = std::clamp(progress.fraction, 0.0, 1.0);
  const double spent = std::chrono::duration<double>(now - stage_start_).count();
  std::string status = fmt::format("{:3.0f}%", std::floor(100 * fraction));
  if (fraction > 0) status += ", " + format_duration(spent * (1 - fraction) / fraction) + " left";

  if (terminal_) {
    constexpr int kBarWidth = 24;
    const std::string filled(static_cast<std::size_t>(fraction * kBarWidth), '#');
    std::fputs(fmt::format("\r{} [{:<{}}] {}\033[K", stage_, filled, kBarWidth, status).c_str(),
               stderr);
    bar_shown_ = true;
    next_update_ = now + 100ms;
  } else {
    std::fputs(fmt::format("{}: {}\n", stage_, status).c_str(), stderr);
    // Ever rarer, so that a long job's log stays short.
    line_interval_ = std::min(2 * line_interval_, 300s);
    next_update_ = now + line_interval_;
  }
}

void ProgressDisplay::clear() {
  if (bar_shown_) std::fputs("\r\033[K", stderr);
  bar_shown_ = false;
}

}  // namespace gramscope::cli
