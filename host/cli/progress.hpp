#pragma once

#include <chrono>
#include <string>

#include "gramscope/context.hpp"

namespace gramscope::cli {

/// Shows progress on standard error: a bar on a terminal, and now and then a plain line elsewhere.
/// Short runs show nothing.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { clear(); }

  void update(const Progress& progress);
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  bool terminal_;
  bool bar_shown_ = false;
  std::string stage_;
  Clock::time_point stage_start_;
  Clock::time_point next_update_;
  std::chrono::seconds line_interval_{2};
};

}  // namespace gramscope::cli
