// The one recurrence behind every process, and behind undoing the prewhitening filter.
#pragma once

#include <cmath>
#include <cstdint>

#include "math/portable.hpp"

namespace gramscope::detail {

struct Phase {
  double position = 0;
  double velocity = 0;
};

/// v ← γ v − α x + push, then x ← x + v. With γ = 0 it is the AR(1) filter of φ = 1 − α.
struct Recurrence {
  double alpha = 0;
  double momentum = 0;

  GRAMSCOPE_PORTABLE double next_velocity(double position, double velocity, double push) const {
    return momentum * velocity - alpha * position + push;
  }
  GRAMSCOPE_PORTABLE Phase step(Phase now, double push) const {
    const double velocity = next_velocity(now.position, now.velocity, push);
    return {now.position + velocity, velocity};
  }
};

/// The linear map of several steps without a push, given by the images of the two unit phases.
struct Transition {
  Phase of_position{1, 0};
  Phase of_velocity{0, 1};

  GRAMSCOPE_PORTABLE Phase operator()(Phase phase) const {
    return {of_position.position * phase.position + of_velocity.position * phase.velocity,
            of_position.velocity * phase.position + of_velocity.velocity * phase.velocity};
  }
  GRAMSCOPE_PORTABLE Transition after(const Transition& earlier) const {
    return {(*this)(earlier.of_position), (*this)(earlier.of_velocity)};
  }
};

GRAMSCOPE_PORTABLE Transition transition_over(Recurrence recurrence, std::int64_t steps) {
  Transition power{recurrence.step({1, 0}, 0), recurrence.step({0, 1}, 0)};
  Transition result;
  for (; steps > 0; steps /= 2) {
    if (steps % 2 == 1) result = power.after(result);
    power = power.after(power);
  }
  return result;
}

/// What pushes one dimension at a step counted from 0: gain(step) · normal + drift.
struct Forcing {
  double scale = 1;
  double decay = 0;
  double drift = 0;

  GRAMSCOPE_PORTABLE double gain(std::int64_t step) const {
    return decay == 0 ? scale : scale * exp(-decay * static_cast<double>(step));
  }
};

}  // namespace gramscope::detail
