// What a run would show if its steps were independent.
#pragma once

#include <vector>

#include "gramscope/pca.hpp"

namespace gramscope::detail {

/// The eigenvalues of an ideal walk over `rows` rows, times `factor`.
std::vector<double> walk_spectrum(Index rows, double factor);

/// The eigenvalues of a walk whose steps have these lengths, in infinitely many dimensions.
std::vector<double> walk_spectrum(const std::vector<double>& step_lengths);

/// That walk's scores, with the lengths and signs of the measured ones. Even steps give cosines.
Matrix walk_scores_like(const Components& result, const std::vector<double>& step_lengths,
                        const std::vector<double>& spectrum);

}  // namespace gramscope::detail
