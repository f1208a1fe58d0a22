// What a finite number of samples does to a spectrum. A walk's samples are its dimensions, and a
// kernel's are its random features.
#pragma once

#include <functional>
#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

/// The first `count` eigenvalues to expect of the mean of `samples` independent outer products,
/// from all those of their expectation. Both descend. Those beyond the mean's rank are 0.
std::vector<double> finite_spectrum(const std::vector<double>& population, double samples,
                                    Index count);

/// Gives the eigenvalue of a rank, counted from 0, that is known to lie between two bounds.
using ValueAtRank = std::function<double(Index rank, double low, double high)>;

/// The first `count` values of a descending spectrum between `low` > 0 and `high`, within 1%.
/// It asks for some tens of them where the spectrum is smooth, from several threads at once, and
/// interpolates the rest.
std::vector<double> interpolated_spectrum(Index count, double low, double high,
                                          const ValueAtRank& value_at);

}  // namespace gramscope::detail
