// The one recurrence behind every process, and behind undoing the prewhitening filter.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <optional>

#include "math/portable.hpp"

namespace gramscope::detail {

struct WalkState {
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
  GRAMSCOPE_PORTABLE WalkState step(WalkState now, double push) const {
    const double velocity = next_velocity(now.position, now.velocity, push);
    return {now.position + velocity, velocity};
  }
};

/// 1 / |1 − (1 + γ − α) e^(−iω) + γ e^(−2iω)|² at ω = πk/n. Over k = 1..n−1, these are the large-n
/// spectrum of filtered white noise.
inline double filter_gain(Recurrence recurrence, std::int64_t k, std::int64_t rows) {
  const double angle = std::numbers::pi * static_cast<double>(k) / static_cast<double>(rows);
  const double half_sine = std::sin(angle / 2);
  // This form does not cancel at low frequencies.
  const double real = recurrence.alpha - 2 * (1 + recurrence.momentum) * half_sine * half_sine;
  const double imaginary = (1 - recurrence.momentum) * std::sin(angle);
  return 1 / (real * real + imaginary * imaginary);
}

/// r_c: the distance from the minimum at which unit noise settles, if it does.
inline std::optional<double> critical_radius(Recurrence recurrence) {
  const double gamma = recurrence.momentum;
  const double stiffness = recurrence.alpha * (2 * (1 + gamma) - recurrence.alpha) * (1 - gamma);
  if (!(stiffness > 0)) return std::nullopt;
  return std::sqrt((1 + gamma) / stiffness);
}

/// The linear map of several steps without a push, given by the images of the two unit state.
struct Transition {
  WalkState of_position{1, 0};
  WalkState of_velocity{0, 1};

  GRAMSCOPE_PORTABLE WalkState operator()(WalkState state) const {
    return {of_position.position * state.position + of_velocity.position * state.velocity,
            of_position.velocity * state.position + of_velocity.velocity * state.velocity};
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
