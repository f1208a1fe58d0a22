// The type of the large products follows from the mode, the device, and what is multiplied. This
// has what all cases share. Noise and kernels have their own rules, beside their code.
#pragma once

#include "core/engine.hpp"

namespace gramscope::detail {

/// The plain type of a mode on the job's device. Sets `run.precision` to the mode as it will run.
ElementType plain_products(Job& job, Precision precision);

/// Names the type in `run.product`, and returns it.
ElementType use_products(Job& job, ElementType type, std::string_view prefix = "");

/// For data of unknown scale and conditioning: the plain type, or float64 where that is as fast.
ElementType data_products(const Job& job, ElementType plain);

/// All three steps, for data.
inline ElementType choose_products(Job& job, Precision precision) {
  return use_products(job, data_products(job, plain_products(job, precision)));
}

}  // namespace gramscope::detail
