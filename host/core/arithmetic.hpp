// The type of the large products follows from the mode, the device, and what is multiplied. This
// has what all jobs share. Each job's plan adds its own rule, in one function.
#pragma once

#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "core/hardware.hpp"
#include "gramscope/context.hpp"

namespace gramscope::detail {

struct Arithmetic {
  Precision precision;  ///< The mode whose bound the result keeps.
  ElementType product;
  bool split = false;                   ///< Each operand is a sum of float16 terms.
  std::vector<std::string> notes = {};  ///< Why the mode is not the one that was asked for.

  std::string product_name() const {
    constexpr std::array kNames{"float64", "float32", "bfloat16", "float16"};
    return (split ? "split " : "") + std::string(kNames.at(static_cast<std::size_t>(product)));
  }
};

inline Precision supported_precision(const Traits& device, Precision asked) {
  return asked == Precision::fast && !device.bfloat16_products ? Precision::mixed : asked;
}

/// The type that a mode names.
inline Arithmetic plain_arithmetic(const Hardware& hardware, Precision asked) {
  const Precision precision = supported_precision(hardware.device, asked);
  if (precision == Precision::float64) return {precision, ElementType::float64};
  if (precision == Precision::fast) return {precision, ElementType::bfloat16};
  Arithmetic mixed{precision, ElementType::float32};
  if (asked == Precision::fast) {
    mixed.notes.push_back(hardware.name +
                          " has no bfloat16 products, so precision fast ran as mixed");
  }
  return mixed;
}

/// The most exact type that costs no more than float32.
inline ElementType float32_or_better(const Traits& device) {
  return device.full_rate_float64 ? ElementType::float64 : ElementType::float32;
}

/// For data of unknown scale and conditioning.
inline Arithmetic data_arithmetic(const Hardware& hardware, Precision asked) {
  Arithmetic arithmetic = plain_arithmetic(hardware, asked);
  if (arithmetic.product == ElementType::float32)
    arithmetic.product = float32_or_better(hardware.device);
  return arithmetic;
}

/// The coarsest type in a sum whose parts may come from other devices. Outside `double`, one of
/// those may have taken float32 where this one takes float64.
inline ElementType coarsest_product(const Arithmetic& own, bool has_foreign_parts) {
  const bool may_be_coarser = has_foreign_parts && own.precision != Precision::float64 &&
                              own.product == ElementType::float64;
  return may_be_coarser ? ElementType::float32 : own.product;
}

/// A power of two, which brings data with this sum or mean of squares into float32's range,
/// exactly.
inline double unit_scale(double squares) { return std::ldexp(1.0, -std::ilogb(squares) / 2); }

}  // namespace gramscope::detail
