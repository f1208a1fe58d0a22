// Figures that describe a spectrum and its scores, measured or drawn from a model.
#pragma once

#include "gramscope/verdict.hpp"

namespace gramscope::detail {

/// For each column k = 1.. of `scores`, its squared overlap with cos(πk(t − ½)/n).
std::vector<double> cosine_contents(const Matrix& scores);

/// For each list of samples, its middle 95%; or its range, if it has fewer than 79.
NullBand band_of(std::vector<std::vector<double>> samples);

}  // namespace gramscope::detail
