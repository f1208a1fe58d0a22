// The centred Gram matrix of a walk, by the route of its plan.
#pragma once

#include "walk/noise_gram.hpp"
#include "walk/walk_plan.hpp"

namespace gramscope::detail {

/// For the route `noise`.
NoiseGram sum_noise(Job& job, Driver& driver, const Walk& walk, const SumPlan& plan,
                    const Stage& stage);

/// For any route but `covariance`. With `is_second_pass`, the first one has failed its bound in an
/// earlier run.
WalkGram gram_of(Job& job, Driver& driver, const Walk& walk, const WalkPlan& plan,
                 const Stage& stage = {}, bool is_second_pass = false);

}  // namespace gramscope::detail
