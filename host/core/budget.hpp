#pragma once

#include <algorithm>
#include <optional>
#include <string>

namespace gramscope::detail {

/// The memory that a call may use. It only counts, so that a job that does not fit is refused
/// before it allocates. Reserve in a copy for memory that is needed only for a while.
class MemoryBudget {
 public:
  struct Limits {
    std::string device;
    double bytes = 0;
    bool set_by_caller = false;
    /// Of the host, where that is not the device.
    std::optional<double> host_bytes = {};
  };

  explicit MemoryBudget(Limits limits) : limits_(std::move(limits)) {}

  double available() const { return limits_.bytes - reserved_; }
  double reserved() const { return reserved_; }
  /// Beside a GPU. On the CPU, `reserved` has all of it.
  double reserved_on_host() const { return reserved_on_host_; }

  /// Throws `too_large` unless `bytes` are available. `what` is the subject of "needs".
  void require(double bytes, const std::string& what, const std::string& advice = "") const;
  /// As `require`, and counts the bytes as taken.
  void reserve(double bytes, const std::string& what);
  void reserve_on_host(double bytes, const std::string& what);
  void lower_to(double bytes) { limits_.bytes = std::min(limits_.bytes, bytes + reserved_); }

 private:
  Limits limits_;
  double reserved_ = 0;
  double reserved_on_host_ = 0;
};

}  // namespace gramscope::detail
