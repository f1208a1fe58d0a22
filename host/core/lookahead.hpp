// Keeps a device busy in a loop whose panels the host has to judge by their sums.
#pragma once

#include <functional>

#include "core/array.hpp"

namespace gramscope::detail {

/// A panel's products are held back, and queued behind the next panel's sums. The device then
/// multiplies while the host reads those sums and queues what follows from them.
class Lookahead {
 public:
  static constexpr Index kMostRows = 2;

  explicit Lookahead(Backend& device) : device_(device), totals_(device, 2, kMostRows) {}

  /// The sum of each of at most `kMostRows` rows. Queues the work that was held back.
  std::vector<double> sums_of(ConstMatrixView rows) {
    device_.zero(totals_);
    device_.add_row_moments(rows, cols_of(totals_, 0, rows.rows));
    std::vector<double> sums(rows.rows);
    device_.peek(totals_.block(0, 0, 1, rows.rows), view_of(sums.data(), 1, rows.rows),
                 [this] { flush(); });
    return sums;
  }

  /// Once after each `sums_of`. What `work` reads must stay as it is until the next one or `flush`.
  void hold_back(std::function<void()> work) {
    held_ = std::move(work);
    // A host has no queue to fill, and has the operands in its cache now.
    if (device_.space() == MemorySpace::host) flush();
  }

  void flush() {
    if (held_) std::exchange(held_, nullptr)();
  }

 private:
  Backend& device_;
  Array totals_;
  std::function<void()> held_;
};

}  // namespace gramscope::detail
