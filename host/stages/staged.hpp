#pragma once

#include "core/job.hpp"

namespace gramscope::detail {

/// Copies between any spaces and types. Conversion happens on the device.
inline void transfer(Backend& device, ConstMatrixView from, MatrixView to) {
  if (from.type == to.type) return device.copy(from, to);
  if (from.space != device.space()) return transfer(device, upload(device, from), to);
  if (to.space == device.space()) return device.axpby(1, from, 0, to);
  const Array converted(device, to.rows, to.cols, to.type);
  device.axpby(1, from, 0, converted);
  device.copy(converted, to);
}

}  // namespace gramscope::detail
