// What a number of random features does to a kernel's spectrum, and how many it needs.
#pragma once

#include "features/tiles.hpp"

namespace gramscope::detail {

/// One for each activation, from all eigenvalues of its exact kernel. Where that does not fit in
/// the budget, it warns and returns none. A number of features that cannot be established is 0.
std::vector<FiniteSpectrum> finite_spectra(Job& job, const UnitRows& rows,
                                           const std::vector<Activation>& activations,
                                           Index features);

}  // namespace gramscope::detail
