#pragma once

#include <functional>

#include "backend/array.hpp"

namespace gramscope::detail {

/// Keeps a GPU busy in a loop where the host needs two sums of each panel before it can queue that
/// panel's product. Each product is launched just after the next panel's sums, so that it runs
/// while those are copied back.
class Lookahead {
 public:
  static constexpr Index kMostRows = 2;

  explicit Lookahead(Backend& device)
      : device_(device), totals_(device, 2, kMostRows), summed_(device.runtime().make_event()) {}

  /// The sum of each of at most `kMostRows` rows. Launches the deferred work.
  std::vector<double> sums_of(ConstMatrixView rows) {
    device_.zero(totals_);
    device_.add_row_moments(rows, cols_of(totals_, 0, rows.rows));
    summed_->record();
    flush();
    std::vector<double> sums(rows.rows);
    device_.runtime().copy_after(*summed_, totals_.block(0, 0, 1, rows.rows),
                                 view_of(sums.data(), 1, rows.rows));
    return sums;
  }

  /// Once after each `sums_of`. What `work` reads must stay as it is until the next one or `flush`.
  void defer(std::function<void()> work) {
    deferred_ = std::move(work);
    // A host has no queue to fill, and has the operands in its cache now.
    if (device_.space() == MemorySpace::host) flush();
  }

  void flush() {
    if (deferred_) std::exchange(deferred_, nullptr)();
  }

 private:
  Backend& device_;
  Array totals_;
  std::unique_ptr<Event> summed_;
  std::function<void()> deferred_;
};

}  // namespace gramscope::detail
