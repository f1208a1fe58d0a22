#pragma once

#include <vector>

#include "backend/array.hpp"

namespace gramscope::detail {

/// The family and parameters of an activation. Its table is left to `PreparedActivation`.
KernelFormula formula_of(const Activation& activation);

/// An activation with its formula ready on a backend.
struct PreparedActivation {
  PreparedActivation(Backend& backend, const Activation& activation);

  /// At least √Φᵢᵢ for a row of this norm.
  double amplitude(double norm) const;

  Activation sigma;
  KernelFormula formula;
  Array table;
};

}  // namespace gramscope::detail
