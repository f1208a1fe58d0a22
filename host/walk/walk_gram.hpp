// The centred Gram matrix of a walk, by whichever route suits it.
#pragma once

#include "distributed/driver.hpp"
#include "walk/noise_gram.hpp"

namespace gramscope::detail {

struct WalkPlan {
  ElementType products;
  PanelPlan panels;
  Plan summary;
};

/// Whether its products are float64 in every mode.
inline bool is_always_float64(const Walk& walk) {
  return walk.method == Method::wishart || walk.steps > walk.dims;
}

/// Given the plain type of the mode. Validates the shape and the options, and throws `too_large`.
WalkPlan plan_walk(Job& job, const Walk& walk, const PcaOptions& options, ElementType plain);

/// For an isotropic walk of no more steps than dimensions.
NoiseGram sum_noise(const Backends& backends, PanelDriver& driver, const Walk& walk,
                    const WalkPlan& plan, const Sequence& sequence);

/// For no more steps than dimensions.
WalkGram gram_of(Job& job, PanelDriver& driver, const Walk& walk, const WalkPlan& plan,
                 const Sequence& sequence = {});

}  // namespace gramscope::detail
