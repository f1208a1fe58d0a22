#pragma once

#include <string>

#include "core/backends.hpp"

namespace gramscope::detail {

/// The device memory that a call may use. It only counts, so that a job that does not fit is
/// refused before it allocates. Reserve in a copy for memory that is needed only for a while.
class MemoryBudget {
 public:
  MemoryBudget(const Backends& backends, const ContextOptions& options);

  double available() const { return total_ - reserved_; }
  double reserved() const { return reserved_; }

  /// Throws `too_large` unless `bytes` are available. `what` is the subject of "needs".
  void require(double bytes, const std::string& what, const std::string& advice = "") const;
  /// As `require`, and counts the bytes as taken.
  void reserve(double bytes, const std::string& what);
  /// The same for host memory. Beside a GPU, that is only held against what is free now.
  void reserve_on_host(double bytes, const std::string& what);

 private:
  const Backends* backends_;
  int local_ranks_;
  double total_;
  bool capped_ = false;  ///< By the caller, and not by the machine.
  double reserved_ = 0;
};

}  // namespace gramscope::detail
