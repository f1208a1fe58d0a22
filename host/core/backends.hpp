#pragma once

#include "backend/array.hpp"
#include "gramscope/context.hpp"

namespace gramscope::detail {

/// Where a call computes.
struct Backends {
  Backend& device;
  Backend& host;  ///< The CPU, for small side problems. It is the device too where there is no GPU.
  int threads;    ///< Of the host.

  bool has_gpu() const { return device.space() == MemorySpace::device; }
  /// The one of the two that holds this matrix.
  Backend& owner_of(ConstMatrixView view) const {
    return view.space == MemorySpace::host ? host : device;
  }
  /// Throws `invalid_input` unless the view is well-formed and lies where one of the two can reach.
  void check_view(ConstMatrixView view, const std::string& name) const;
};

}  // namespace gramscope::detail
