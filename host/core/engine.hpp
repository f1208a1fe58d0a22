// What stands behind a Context, and the state of one public call.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "core/array.hpp"
#include "gramscope/context.hpp"

namespace gramscope::detail {

struct Engine {
  ContextOptions options;
  std::shared_ptr<Backend> host;    ///< The CPU, which also takes the small side problems.
  std::shared_ptr<Backend> device;  ///< The same object where there is no GPU.
  std::string why_no_gpu;           ///< Set where "auto" found a GPU that it could not use.
  bool planning = false;            ///< A call is to stop with its plan.
};

/// Ends a dry run.
struct Planned {
  Plan plan;
};

/// One public call: it holds the device, the memory budget and the record of what happened.
class Job {
 public:
  explicit Job(Context& context);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  Backend& device() const { return *engine_.device; }
  Backend& host() const { return *engine_.host; }
  /// The one of the two that holds this matrix.
  Backend& holder_of(ConstMatrixView view) const {
    return view.space == MemorySpace::host ? host() : device();
  }
  int threads() const { return engine_.options.threads; }
  double budget() const { return budget_; }
  const Team& team() const { return engine_.options.team; }
  const Restart& restart() const { return engine_.options.restart; }

  bool is_planning() const { return engine_.planning; }
  /// In a dry run this throws the plan, with what is set aside added to its memory.
  void announce(Plan plan) const;

  /// Throws `too_large` unless `bytes` fit the budget beside what is set aside. `what` is the
  /// subject of "needs".
  void require(double bytes, const std::string& what, const std::string& advice = "") const;

  /// As `require`, and counts the bytes as taken until the innermost `Scope` ends.
  void set_aside(double bytes, const std::string& what);
  /// The same for host memory, which is another budget where the device is a GPU.
  void set_aside_on_host(double bytes, const std::string& what);
  /// What is left of the budget.
  double spare_bytes() const { return budget_ - set_aside_; }

  class Scope {
   public:
    explicit Scope(Job& job) : job_(job), before_(job.set_aside_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { job_.set_aside_ = before_; }

   private:
    Job& job_;
    double before_;
  };

  /// How many columns (or rows) of `line_bytes` each to put in a panel: a multiple of 4, or all
  /// `total`. `reserved` bytes of the budget are taken already. Throws `too_large`.
  Index panel_size(Index total, double line_bytes, double reserved) const;

  /// Ends the current stage, once the device has finished it, and starts the next.
  void begin(std::string stage);
  /// Reports on the current stage. Throws `interrupted` when the caller wants to stop.
  void report(double fraction);
  void check_interrupt();

  /// While it lives, reports are of one of `count` equal parts of the stage, whatever stages begin.
  class Part {
   public:
    Part(Job& job, Index index, Index count) : job_(job) {
      job.part_ = {static_cast<double>(index), static_cast<double>(count), job.stage_};
    }
    Part(const Part&) = delete;
    Part& operator=(const Part&) = delete;
    ~Part() { job_.part_ = {}; }

   private:
    Job& job_;
  };

  /// What the caller has asked for and no save has answered yet.
  SaveRequest request = SaveRequest::none;
  /// A request to stop waits for a save, and does not throw at once.
  bool can_save = false;

  Poll poll() {
    return [this](double fraction) { report(fraction); };
  }
  RunInfo finish();

  /// Throws `invalid_input` unless the view is well-formed and lies where this job can reach it.
  void check_view(ConstMatrixView view, const std::string& name) const;

  RunInfo run;

 private:
  Engine& engine_;
  double budget_ = 0;
  double set_aside_ = 0;
  double fraction_ = 0;
  struct Share {
    double index = 0;
    double count = 1;
    std::string stage = {};
  } part_;
  std::string stage_;
  std::chrono::steady_clock::time_point stage_start_;
};

/// The bytes of a float64 matrix, safe from overflow.
inline double bytes_of(Index rows, Index cols) {
  return 8.0 * static_cast<double>(rows) * static_cast<double>(cols);
}

}  // namespace gramscope::detail
