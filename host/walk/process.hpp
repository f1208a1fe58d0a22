// What a `Walk` means, for all dimensions and for each.
#pragma once

#include <string>

#include "gramscope/walk.hpp"
#include "math/noise_block.hpp"
#include "math/recurrence.hpp"

namespace gramscope::detail {

/// Throws `invalid_input` for a walk that is not well defined, or diverges.
void check_walk(const Walk& walk);

inline bool has_curvatures(const Walk& walk) {
  return walk.curvatures.law != Curvatures::Law::none || !walk.curvatures.values.empty();
}
inline bool has_full_covariance(const Walk& walk) {
  return walk.noise.random_covariance || walk.noise.covariance.rows() > 0;
}
/// Then one filter and one noise level serve all dimensions.
inline bool is_isotropic(const Walk& walk) {
  return !has_curvatures(walk) && !has_full_covariance(walk) && walk.noise.variances.empty();
}

/// Why the Gram matrix of this walk's noise cannot be drawn as a Wishart matrix; empty if it can.
std::string why_not_wishart(const Walk& walk);

inline Recurrence recurrence_of(const Walk& walk) { return {walk.alpha, walk.momentum}; }
Forcing forcing_of(const Walk& walk);
NoiseBlock noise_of(const Walk& walk);

double alpha_of(const Walk& walk, Index dim);
/// Each dimension's variance over the mean one. Empty where all are alike, at least on average.
std::vector<double> relative_variances(const Walk& walk);

}  // namespace gramscope::detail
