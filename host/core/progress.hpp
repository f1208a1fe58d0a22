// What a running call tells its caller, and what it hears back.
#pragma once

#include <chrono>
#include <utility>

#include "backend/backend.hpp"
#include "gramscope/context.hpp"

namespace gramscope::detail {

/// The caller stops a call through its two callbacks, so each check runs them.
class StopToken {
 public:
  explicit StopToken(const ContextOptions& options) : options_(options) {}

  /// Throws `interrupted` when the caller wants to stop.
  void check() { check(latest_); }
  void check(Progress progress);

  bool save_requested() const { return request_ != SaveRequest::none; }
  SaveRequest take_request() { return std::exchange(request_, SaveRequest::none); }

  /// While set, a request to save and stop waits to be taken, and does not throw.
  bool can_save = false;

 private:
  const ContextOptions& options_;
  Progress latest_;
  SaveRequest request_ = SaveRequest::none;
};

/// Reports the stages of a call, and times them. Stages are named by literals.
class ProgressMeter {
 public:
  ProgressMeter(Runtime& device, StopToken& token) : stop(token), device_(device) {}

  /// Ends the current stage, once the device has finished it, and starts the next.
  void begin(std::string_view stage);
  /// Of the current stage. Throws `interrupted` when the caller wants to stop.
  void report(double fraction);
  void report(Index done, Index total) {
    report(static_cast<double>(done) / static_cast<double>(total));
  }
  ProgressCallback callback() {
    return [this](double fraction) { report(fraction); };
  }
  std::vector<Timing> finish();

  StopToken& stop;

 private:
  struct Range {
    double first = 0;
    double length = 1;
    std::string_view stage = {};
  };

 public:
  /// While it lives, reports count as `count` of the current stage's `total` parts, from `first`
  /// on, whatever stages begin meanwhile.
  class Subrange {
   public:
    Subrange(ProgressMeter& meter, Index first, Index count, Index total);
    Subrange(const Subrange&) = delete;
    Subrange& operator=(const Subrange&) = delete;
    ~Subrange() { meter_.range_ = outer_; }

   private:
    ProgressMeter& meter_;
    Range outer_;
  };

 private:
  Runtime& device_;
  Range range_;
  std::string_view stage_;
  std::chrono::steady_clock::time_point stage_start_;
  std::vector<Timing> timings_;
};

inline double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace gramscope::detail
