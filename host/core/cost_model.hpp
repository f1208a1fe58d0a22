// How long the stages of a job take, from nominal rates. It serves to choose a device and to tell a
// minute from a day, and aims at a factor of three.
#pragma once

#include "core/hardware.hpp"

namespace gramscope::detail {

/// Products with this many operations, whose result has `order` rows.
double product_seconds(const Traits& traits, double operations, ElementType type, Index order);

/// Passes that read or write this many bytes of memory in all.
inline double memory_seconds(const Traits& traits, double bytes) {
  return bytes / traits.memory_bandwidth;
}

/// Between the host's pageable memory and the device.
double transfer_seconds(const Hardware& hardware, double bytes);

/// Bringing all of the data to the device once, or generating it there.
double input_seconds(const Hardware& hardware, const DataShape& data);

}  // namespace gramscope::detail
