// The centred Gram matrix of a walk, by whichever route suits it.
#pragma once

#include "walk/noise_gram.hpp"

namespace gramscope::detail {

/// Validates the shape and the options, and throws `too_large`.
void check_walk_job(Job& job, const Walk& walk, const PcaOptions& options);

/// Given the plain type of the mode. Names its choice in the job's record.
ElementType choose_walk_products(Job& job, const Walk& walk, ElementType plain);

Plan plan_of_walk(Job& job, const Walk& walk, const PcaOptions& options, ElementType products);

/// For no more steps than dimensions. `memo` is as in `ColumnSum`.
WalkGram gram_of(
    Job& job, SharedSum& shared, const Walk& walk, ElementType products,
    const std::function<std::string()>& memo = [] { return ""; });

}  // namespace gramscope::detail
