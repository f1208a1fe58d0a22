// Charts that simulated walks and real runs share.
#pragma once

#include "gramscope/regression.hpp"
#include "report/page.hpp"

namespace gramscope::detail {

inline Chart spectrum_axes(const std::string& quantity = "Eigenvalue") {
  return {{"Component", true, true}, {quantity, true}};
}

/// Those above the rounding floor, times `factor`.
std::vector<double> reliable_spectrum(const Components& result, double factor = 1);

/// The eigenvalues of an ideal walk over `rows` rows, times `factor`.
std::vector<double> walk_spectrum(Index rows, double factor);

/// The eigenvalues of a walk whose steps have these lengths, in infinitely many dimensions.
std::vector<double> walk_spectrum(const std::vector<double>& step_lengths);

/// That walk's scores, with the lengths and signs of the measured ones. Even steps give cosines.
Matrix walk_scores_like(const Components& result, const std::vector<double>& step_lengths,
                        const std::vector<double>& spectrum);

/// The first five columns, with `expected` dashed over them unless it is empty.
Chart scores_chart(const Matrix& scores, const Matrix& expected, const std::string& expected_label,
                   const Axis& time, const std::vector<double>& times = {});

Chart lag_chart(const std::vector<double>& cosines);

/// Step lengths at `times`, with the exponential of this rate that lies closest to them.
Chart decay_chart(const std::vector<double>& lengths, const std::vector<double>& times,
                  std::optional<double> decay, const Axis& time);

/// Such as "The first component explains 61% of the variance, and the first two 76%."
std::string describe_shares(const Components& result);

}  // namespace gramscope::detail
