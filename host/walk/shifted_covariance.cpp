// The matrix is C (Σ + w wᵀ) C, where Σ = L S² Lᵀ is the covariance of the positions, w the path of
// the drift alone, and C the centring matrix.
//
// A Kalman filter whose observation noise is −λ factors Σ − λI = F D Fᵀ in O(n). The signs of D,
// with a 2 × 2 correction for C and w, count the eigenvalues above λ, and the same factors give the
// vectors by inverse iteration. There is no pivoting, which at worst leaves eight digits.
//
// The formulas are those for one shift. Highway only compiles them for each instruction set, and
// the compiler makes each loop over the shifts a few vector instructions.
#include "walk/shifted_covariance.hpp"

#include <cmath>
#include <random>

#include "walk/spread.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "walk/shifted_covariance.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {
namespace {

/// Left as a loop, which the compiler vectorises, and not unrolled, after which it would not.
template <Index Count, class Body>
HWY_INLINE void for_each_shift(const Body& body) {
#pragma GCC unroll 1
#pragma GCC ivdep
  for (Index s = 0; s < Count; ++s) body(s);
}

/// One column of the factors of Σ − λI.
struct Pivot {
  double inverse;
  WalkState gain;
};

template <Index Count>
struct Spreads {
  double xx[Count] = {}, xv[Count] = {}, vv[Count] = {};

  /// Takes a step, and observes the position.
  HWY_INLINE Pivot next_pivot(Index s, Recurrence recurrence, double variance, double shift) {
    Spread spread{xx[s], xv[s], vv[s]};
    spread.advance(recurrence, variance);
    // Below the rounding of the shift itself, and keeps a gap of 0 finite.
    const double nudge = 1e-17 * shift;
    const double inverse = 1 / ((spread.xx - shift) + nudge);
    const WalkState gain{spread.xx * inverse, spread.xv * inverse};
    xx[s] = -shift * gain.position;
    xv[s] = -shift * gain.velocity;
    vv[s] = spread.vv - spread.xv * gain.velocity;
    return {inverse, gain};
  }
};

template <Index Count>
struct Substitution {
  double position[Count] = {}, velocity[Count] = {};

  /// Returns the next entry of F⁻¹ b.
  HWY_INLINE double forward(Index s, Recurrence recurrence, WalkState gain, double entry) {
    const double surprise = entry - position[s];
    const WalkState expected = recurrence.step(
        {position[s] + gain.position * surprise, velocity[s] + gain.velocity * surprise}, 0);
    position[s] = expected.position;
    velocity[s] = expected.velocity;
    return surprise;
  }

  /// Returns the entry of F⁻ᵀ b before the last one returned. The state is the adjoint's.
  HWY_INLINE double backward(Index s, Recurrence recurrence, WalkState gain, double entry) {
    const double solved = entry + gain.position * position[s] + gain.velocity * velocity[s];
    const double rest = position[s] - solved;
    const double both = rest + velocity[s];
    position[s] = rest - recurrence.alpha * both;
    velocity[s] = recurrence.momentum * both;
    return solved;
  }
};

/// [1 w]ᵀ (Σ − λI)⁻¹ [1 w] + diag(0, 1)
template <Index Count>
struct Borders {
  double ones[Count] = {}, cross[Count] = {}, path_less_one[Count] = {};

  double path(Index s) const { return 1 + path_less_one[s]; }
  double determinant(Index s) const { return ones[s] * path(s) - cross[s] * cross[s]; }
  int negative_eigenvalues(Index s) const {
    if (determinant(s) < 0) return 1;
    return ones[s] < 0 ? 2 : 0;
  }
};

std::array<Index, kCountedShifts> count_above(const IdealMode& model, const CountedShifts& given) {
  const CountedShifts shifts = given;
  const Recurrence recurrence = model.recurrence;
  Spreads<kCountedShifts> spreads;
  Substitution<kCountedShifts> ones, paths;
  Borders<kCountedShifts> borders;
  double signs[kCountedShifts] = {};
  for (std::size_t t = 0; t < model.path.size(); ++t) {
    const double variance = model.variances[t];
    const double drifted = model.path[t];
    for_each_shift<kCountedShifts>([&](Index s) HWY_ATTR {
      const auto [inverse, gain] = spreads.next_pivot(s, recurrence, variance, shifts[s]);
      const double one = ones.forward(s, recurrence, gain, 1);
      const double path = paths.forward(s, recurrence, gain, drifted);
      signs[s] += std::copysign(1.0, inverse);
      borders.ones[s] += one * inverse * one;
      borders.cross[s] += one * inverse * path;
      borders.path_less_one[s] += path * inverse * path;
    });
  }
  std::array<Index, kCountedShifts> counts{};
  for (Index s = 0; s < kCountedShifts; ++s) {
    const Index positive = (std::ssize(model.path) + static_cast<Index>(signs[s])) / 2;
    counts[s] = positive + borders.negative_eigenvalues(s) - 1;
  }
  return counts;
}

using Lanes = std::array<double, kIteratedShifts>;

class InverseIteration {
 public:
  InverseIteration(const IdealMode& model, const Lanes& shifts, Index seed)
      : model_(model), steps_(model.path.size()) {
    const Recurrence recurrence = model.recurrence;
    std::minstd_rand random(seed + 1);
    Spreads<kIteratedShifts> spreads;
    Substitution<kIteratedShifts> ones, paths;
    for (std::size_t t = 0; t < steps_.size(); ++t) {
      Step& step = steps_[t];
      for (double& entry : step.vector) entry = static_cast<double>(random()) * 0x1p-30 - 1;
      const double variance = model.variances[t];
      const double drifted = model.path[t];
      for_each_shift<kIteratedShifts>([&](Index s) HWY_ATTR {
        const auto [inverse, gain] = spreads.next_pivot(s, recurrence, variance, shifts[s]);
        step.inverse[s] = inverse;
        step.position_gain[s] = gain.position;
        step.velocity_gain[s] = gain.velocity;
        step.for_ones[s] = inverse * ones.forward(s, recurrence, gain, 1);
        step.for_path[s] = inverse * paths.forward(s, recurrence, gain, drifted);
      });
    }
    ones = paths = {};
    Borders<kIteratedShifts> borders;
    for (std::size_t t = steps_.size(); t-- > 0;) {
      Step& step = steps_[t];
      const double drifted = model.path[t];
      for_each_shift<kIteratedShifts>([&](Index s) HWY_ATTR {
        step.for_ones[s] = ones.backward(s, recurrence, step.gain(s), step.for_ones[s]);
        step.for_path[s] = paths.backward(s, recurrence, step.gain(s), step.for_path[s]);
        borders.ones[s] += step.for_ones[s];
        borders.cross[s] += step.for_path[s];
        borders.path_less_one[s] += drifted * step.for_path[s];
      });
    }
    borders_ = borders;
    scales_.fill(1);
  }

  /// Solves for y from the last unit vector x. Returns x·y / y·y, which is y's Rayleigh quotient
  /// less the shift.
  Lanes iterate() {
    const Recurrence recurrence = model_.recurrence;
    const Lanes scales = scales_;
    // With u = (Σ − λI)⁻¹ x, x·u is the sum of the squares of F⁻¹x over D.
    Lanes overlaps{}, sums{}, alongs{};
    Substitution<kIteratedShifts> state;
    for (Step& step : steps_) {
      for_each_shift<kIteratedShifts>([&](Index s) HWY_ATTR {
        const double entry = state.forward(s, recurrence, step.gain(s), scales[s] * step.vector[s]);
        step.vector[s] = entry * step.inverse[s];
        overlaps[s] += entry * step.vector[s];
      });
    }
    state = {};
    for (std::size_t t = steps_.size(); t-- > 0;) {
      Step& step = steps_[t];
      const double drifted = model_.path[t];
      for_each_shift<kIteratedShifts>([&](Index s) HWY_ATTR {
        step.vector[s] = state.backward(s, recurrence, step.gain(s), step.vector[s]);
        sums[s] += step.vector[s];
        alongs[s] += drifted * step.vector[s];
      });
    }

    // By Woodbury's formula, y is u less these multiples of the solutions for 1 and w.
    Lanes of_ones{}, of_path{}, squares{}, offsets{};
    for (Index s = 0; s < kIteratedShifts; ++s) {
      const double determinant = borders_.determinant(s);
      of_ones[s] = (borders_.path(s) * sums[s] - borders_.cross[s] * alongs[s]) / determinant;
      of_path[s] = (borders_.ones[s] * alongs[s] - borders_.cross[s] * sums[s]) / determinant;
      overlaps[s] -= of_ones[s] * sums[s] + of_path[s] * alongs[s];
    }
    for (Step& step : steps_) {
      for_each_shift<kIteratedShifts>([&](Index s) HWY_ATTR {
        step.vector[s] -= of_ones[s] * step.for_ones[s] + of_path[s] * step.for_path[s];
        squares[s] += step.vector[s] * step.vector[s];
      });
    }
    for (Index s = 0; s < kIteratedShifts; ++s) {
      scales_[s] = 1 / std::sqrt(squares[s]);
      offsets[s] = overlaps[s] / squares[s];
    }
    return offsets;
  }

  /// False for an eigenvalue at the rounding floor, whose vector can be lost.
  bool has_vector(Index s) const { return scales_[s] > 0 && std::isfinite(scales_[s]); }

  void write_vector(Index s, double* out) const {
    for (const Step& step : steps_) *out++ = scales_[s] * step.vector[s];
  }

 private:
  struct Step {
    Lanes inverse, position_gain, velocity_gain;
    Lanes for_ones, for_path, vector;

    WalkState gain(Index s) const { return {position_gain[s], velocity_gain[s]}; }
  };
  static_assert(sizeof(Step) == kIterationWords * sizeof(double));

  const IdealMode& model_;
  std::vector<Step> steps_;
  Borders<kIteratedShifts> borders_;
  Lanes scales_{};  ///< Make the vectors unit ones.
};

void inverse_iteration(const IdealMode& model, double* values, MatrixView vectors, Index seed) {
  constexpr int kIterations = 3;
  Lanes shifts{}, offsets{};
  // A little off the value, which may be exact.
  for (Index s = 0; s < kIteratedShifts; ++s)
    shifts[s] = values[std::min(s, vectors.rows - 1)] * (1 + 1e-9);
  InverseIteration iteration(model, shifts, seed);
  for (int turn = 0; turn < kIterations; ++turn) offsets = iteration.iterate();
  for (Index s = 0; s < vectors.rows; ++s) {
    if (!iteration.has_vector(s)) continue;
    iteration.write_vector(s, vectors.row<double>(s));
    values[s] = shifts[s] + offsets[s];
  }
}

}  // namespace
}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(count_above);
HWY_EXPORT(inverse_iteration);

std::array<Index, kCountedShifts> count_above(const IdealMode& model, const CountedShifts& shifts) {
  return HWY_DYNAMIC_DISPATCH(count_above)(model, shifts);
}

void inverse_iteration(const IdealMode& model, double* values, MatrixView vectors, Index seed) {
  HWY_DYNAMIC_DISPATCH(inverse_iteration)(model, values, vectors, seed);
}

}  // namespace gramscope::detail
#endif
