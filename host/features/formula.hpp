#pragma once

#include <vector>

#include "backend/array.hpp"

namespace gramscope::detail {

/// The family and parameters of an activation. Its table is left to `PreparedActivation`.
KernelFormula formula_of(const Activation& activation);

/// How many terms stand for tanh and silu. Their error adds up over a network's layers.
enum class Terms : bool { few, many };

/// An activation with its formula ready on a backend.
struct PreparedActivation {
  PreparedActivation(Backend& backend, const Activation& activation, Terms terms = Terms::few);

  /// At least √Φᵢᵢ for a row of this norm.
  double amplitude(double norm) const;

  Activation sigma;
  KernelFormula formula;
  Array table;
  // These two are set by `prepare_kernel`.
  Array layer_norms;
  double largest_amplitude = 0;  ///< At least the root of any diagonal entry.
};

}  // namespace gramscope::detail
