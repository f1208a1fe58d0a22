// Charts that simulated walks and real runs share.
#pragma once

#include "gramscope/regression.hpp"
#include "report/page.hpp"
#include "walk/independent_steps.hpp"

namespace gramscope::detail {

inline Chart spectrum_axes(const std::string& quantity = "Eigenvalue") {
  return {{"Component", true, true}, {quantity, true}};
}

/// Those above the rounding floor, times `factor`.
std::vector<double> reliable_spectrum(const Components& result, double factor = 1);

/// The first five columns, with `expected` dashed over them unless it is empty.
Chart scores_chart(const Matrix& scores, const Matrix& expected, const std::string& expected_label,
                   const Axis& time, const std::vector<double>& times = {});

/// A heat map of `PcaResult::step_cosines`, for rows at these times.
Chart cosine_map(const Matrix& cosines, const std::vector<double>& times, const Axis& time);

Chart lag_chart(const std::vector<double>& cosines);

/// Step lengths at `times`, with the exponential of this rate that lies closest to them.
Chart decay_chart(const std::vector<double>& lengths, const std::vector<double>& times,
                  std::optional<double> decay, const Axis& time);

Table layer_table(const std::vector<Layer>& layers);

/// Such as "The first component explains 61% of the variance, and the first two 76%."
std::string describe_shares(const Components& result);

}  // namespace gramscope::detail
