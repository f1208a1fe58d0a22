#include "core/progress.hpp"

namespace gramscope::detail {

void StopToken::check(Progress progress) {
  latest_ = progress;
  if (options_.restart.request) request_ = std::max(request_, options_.restart.request());
  if ((options_.progress && !options_.progress(progress)) ||
      (request_ == SaveRequest::save_and_stop && !can_save)) {
    throw Error(ErrorKind::interrupted, "interrupted");
  }
}

void ProgressMeter::begin(std::string_view stage) {
  if (!stage_.empty()) {
    // Between stages a wait would idle the GPU. Nearly all end with a download, so little of their
    // time passes to the next.
    if (stage.empty()) device_.synchronize();
    auto timing = std::ranges::find(timings_, stage_, &Timing::stage);
    if (timing == timings_.end()) timing = timings_.insert(timing, {std::string(stage_), 0});
    timing->seconds += seconds_since(stage_start_);
  }
  stage_ = stage;
  stage_start_ = std::chrono::steady_clock::now();
  if (!stage_.empty()) report(0);
}

void ProgressMeter::report(double fraction) {
  stop.check(
      {range_.stage.empty() ? stage_ : range_.stage, range_.first + range_.length * fraction});
}

std::vector<Timing> ProgressMeter::finish() {
  begin("");
  return std::move(timings_);
}

ProgressMeter::Subrange::Subrange(ProgressMeter& meter, Index first, Index count, Index total)
    : meter_(meter), outer_(meter.range_) {
  const double unit = outer_.length / static_cast<double>(total);
  meter.range_ = {outer_.first + unit * static_cast<double>(first),
                  unit * static_cast<double>(count),
                  outer_.stage.empty() ? meter.stage_ : outer_.stage};
}

}  // namespace gramscope::detail
