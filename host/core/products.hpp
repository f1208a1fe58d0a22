// The type of the large products follows from the mode, the device, and what is multiplied. This
// has what all cases share. Noise and kernels have their own rules, beside their code.
#pragma once

#include <cmath>

#include "backend/backend.hpp"
#include "core/log.hpp"

namespace gramscope::detail {

/// A power of two, which brings data with this sum or mean of squares into float32's range,
/// exactly.
inline double unit_scale(double squares) { return std::ldexp(1.0, -std::ilogb(squares) / 2); }

/// The type that a mode names, on this device. Logs the mode as it will run.
inline ElementType plain_products(const Backend& device, Precision precision, Log& log) {
  if (precision == Precision::fast && !device.traits().bfloat16_products) {
    log.note(Topic::precision,
             device.name() + " has no bfloat16 products, so precision fast ran as mixed");
    precision = Precision::mixed;
  }
  log.precision = precision;
  if (precision == Precision::float64) return ElementType::float64;
  return precision == Precision::mixed ? ElementType::float32 : ElementType::bfloat16;
}

/// For data of unknown scale and conditioning: the plain type, or float64 where that is as fast.
inline ElementType data_products(const Backend& device, ElementType plain) {
  const bool widen = plain == ElementType::float32 && device.traits().full_rate_float64;
  return widen ? ElementType::float64 : plain;
}

/// Both steps, for data. Logs the type too.
inline ElementType choose_products(const Backend& device, Precision precision, Log& log) {
  return log.multiplies_in(data_products(device, plain_products(device, precision, log)));
}

}  // namespace gramscope::detail
