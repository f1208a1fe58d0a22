// The exact prediction at finite n: the eigenpairs of C (Σ + w wᵀ) C, where Σ = L S² Lᵀ is the
// covariance of the positions, w the path of the drift alone, and C the centring matrix.
//
// A Kalman filter whose observation noise is −λ factors Σ − λI = F D Fᵀ in O(n). The signs of D,
// with a 2 × 2 correction for C and w, count the eigenvalues above λ, so bisection finds them
// however close together they lie, and the same factors give the vectors by inverse iteration.
// There is no pivoting, which at worst leaves eight digits.
#include <array>
#include <cmath>
#include <random>

#include "walk/spread.hpp"
#include "walk/theory.hpp"

namespace gramscope::detail {
namespace {

/// One column of the factors of Σ − λI.
struct Pivot {
  double inverse;
  WalkState gain;

  /// Observes the position, and so updates `spread`.
  static Pivot take(Spread& spread, double shift) {
    const double gap = spread.xx - shift;
    const double inverse = 1 / (gap == 0 ? shift * 1e-16 : gap);
    const WalkState gain{spread.xx * inverse, spread.xv * inverse};
    spread = {-shift * gain.position, -shift * gain.velocity,
              spread.vv - spread.xv * gain.velocity};
    return {inverse, gain};
  }

  /// One step of forward substitution: returns the entry of F⁻¹ b.
  double innovation(Recurrence recurrence, WalkState& expected, double entry) const {
    const double surprise = entry - expected.position;
    expected = recurrence.step({expected.position + gain.position * surprise,
                                expected.velocity + gain.velocity * surprise},
                               0);
    return surprise;
  }
};

/// [1 w]ᵀ (Σ − λI)⁻¹ [1 w] + diag(0, 1)
struct Border {
  double ones = 0, cross = 0, path = 1;
  double determinant() const { return ones * path - cross * cross; }
  int negative_eigenvalues() const {
    if (determinant() < 0) return 1;
    return ones < 0 ? 2 : 0;
  }
};

/// Independent shifts run side by side, which hides the latency of each one's divisions.
constexpr Index kShifts = 4;
using Shifts = std::array<double, kShifts>;

std::array<Index, kShifts> count_above(const IdealMode& model, const Shifts& shifts) {
  std::array<Spread, kShifts> spreads{};
  std::array<WalkState, kShifts> ones{};
  std::array<WalkState, kShifts> paths{};
  std::array<Border, kShifts> borders{};
  std::array<Index, kShifts> counts{};
  for (std::size_t t = 0; t < model.path.size(); ++t) {
    for (Index s = 0; s < kShifts; ++s) {
      spreads[s].advance(model.recurrence, model.variances[t]);
      const Pivot pivot = Pivot::take(spreads[s], shifts[s]);
      const double one = pivot.innovation(model.recurrence, ones[s], 1);
      const double path = pivot.innovation(model.recurrence, paths[s], model.path[t]);
      counts[s] += pivot.inverse > 0 ? 1 : 0;
      borders[s].ones += one * one * pivot.inverse;
      borders[s].cross += one * path * pivot.inverse;
      borders[s].path += path * path * pivot.inverse;
    }
  }
  for (Index s = 0; s < kShifts; ++s) counts[s] += borders[s].negative_eigenvalues() - 1;
  return counts;
}

/// Eigenvalues `first` to `first + kShifts − 1`, counted from 0, by bisection of the logarithm.
Shifts bisect(const IdealMode& model, Index first, double trace) {
  Shifts low, high, middle;
  low.fill(trace * 1e-18);
  high.fill(trace * 1.01);
  for (int round = 0; round < 50; ++round) {
    for (Index s = 0; s < kShifts; ++s) middle[s] = std::sqrt(low[s]) * std::sqrt(high[s]);
    const auto counts = count_above(model, middle);
    for (Index s = 0; s < kShifts; ++s) (counts[s] > first + s ? low : high)[s] = middle[s];
  }
  return middle;
}

/// Solves (Σ − λI) y = b.
class ShiftedCovariance {
 public:
  ShiftedCovariance(const IdealMode& model, double shift) : recurrence_(model.recurrence) {
    Spread spread;
    for (const double variance : model.variances) {
      spread.advance(recurrence_, variance);
      pivots_.push_back(Pivot::take(spread, shift));
    }
  }

  Vector solve(Vector vector) const {
    WalkState expected;
    for (std::size_t t = 0; t < vector.size(); ++t) {
      vector[t] = pivots_[t].innovation(recurrence_, expected, vector[t]) * pivots_[t].inverse;
    }
    WalkState adjoint;
    for (std::size_t t = vector.size(); t-- > 0;) {
      vector[t] +=
          pivots_[t].gain.position * adjoint.position + pivots_[t].gain.velocity * adjoint.velocity;
      adjoint.position -= vector[t];
      const double both = adjoint.position + adjoint.velocity;
      adjoint = {adjoint.position - recurrence_.alpha * both, recurrence_.momentum * both};
    }
    return vector;
  }

 private:
  Recurrence recurrence_;
  std::vector<Pivot> pivots_;
};

Vector eigenvector(const IdealMode& model, double eigenvalue, Index seed) {
  const ShiftedCovariance shifted(model, eigenvalue * (1 + 1e-9));
  const Vector ones(model.path.size(), 1.0);
  const Vector for_ones = shifted.solve(ones);
  const Vector for_path = shifted.solve(model.path);
  const Border border{dot(ones, for_ones), dot(ones, for_path), 1 + dot(model.path, for_path)};

  std::minstd_rand random(seed + 1);
  Vector vector(ones.size());
  for (double& entry : vector) entry = static_cast<double>(random()) / std::minstd_rand::max();
  for (int iteration = 0; iteration < 3; ++iteration) {
    remove_mean(vector);
    vector = shifted.solve(std::move(vector));
    const double sum = dot(ones, vector);
    const double along = dot(model.path, vector);
    const double of_ones = (border.path * sum - border.cross * along) / border.determinant();
    const double of_path = (border.ones * along - border.cross * sum) / border.determinant();
    for (std::size_t t = 0; t < vector.size(); ++t) {
      vector[t] -= of_ones * for_ones[t] + of_path * for_path[t];
    }
    const double length = std::sqrt(dot(vector, vector));
    // Only an eigenvalue at the rounding floor comes here, and its scores are zero anyway.
    if (!(length > 0 && std::isfinite(length))) return Vector(ones.size(), 0.0);
    for (double& entry : vector) entry /= length;
  }
  return vector;
}

}  // namespace

double eigenvalue_between(const IdealMode& model, Index rank, double low, double high) {
  while (high > low * (1 + 2e-4)) {
    const double factor = std::pow(high / low, 1.0 / (kShifts + 1));
    Shifts shifts;
    for (Index s = 0; s < kShifts; ++s) shifts[s] = factor * (s == 0 ? low : shifts[s - 1]);
    const auto counts = count_above(model, shifts);
    for (Index s = 0; s < kShifts && counts[s] > rank; ++s) low = shifts[s];
    high = low * factor;
  }
  return std::sqrt(low) * std::sqrt(high);
}

IdealEigenpairs eigenpairs_by_bisection(const IdealMode& model, Index count, double trace) {
  IdealEigenpairs pairs{Vector(count), Matrix(count, std::ssize(model.path))};
  if (!(trace > 0)) return pairs;
#pragma omp parallel for schedule(dynamic)
  for (Index first = 0; first < count; first += kShifts) {
    const Shifts values = bisect(model, first, trace);
    for (Index k = first; k < std::min(count, first + kShifts); ++k) {
      pairs.values[k] = values[k - first];
      std::ranges::copy(eigenvector(model, values[k - first], k), &pairs.vectors(k, 0));
    }
  }
  return pairs;
}

}  // namespace gramscope::detail
