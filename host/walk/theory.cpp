// The exact prediction at finite n: the eigenpairs of C (Σ + w wᵀ) C, where Σ = L S² Lᵀ is the
// covariance of the positions, w the path of the drift alone, and C the centring matrix.
//
// A Kalman filter whose observation noise is −λ factors Σ − λI = F D Fᵀ in O(n). The signs of D,
// with a 2 × 2 correction for C and w, count the eigenvalues above λ, so bisection finds them
// however close together they lie, and the same factors give the vectors by inverse iteration.
// There is no pivoting, which at worst leaves eight digits.
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "core/text.hpp"
#include "pca/components.hpp"
#include "walk/process.hpp"

namespace gramscope {
namespace {

using namespace detail;
using Vector = std::vector<double>;

double dot(const Vector& left, const Vector& right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

void remove_mean(Vector& vector) {
  const double mean =
      std::accumulate(vector.begin(), vector.end(), 0.0) / static_cast<double>(vector.size());
  for (double& value : vector) value -= mean;
}

struct Model {
  explicit Model(const Walk& walk) : recurrence(recurrence_of(walk)) {
    Phase phase;
    for (Index t = 0; t < walk.steps; ++t) {
      variances.push_back(std::exp(-2 * walk.decay * static_cast<double>(t)));
      phase = recurrence.step(phase, walk.drift);
      path.push_back(phase.position);
    }
    remove_mean(path);
  }

  Recurrence recurrence;
  Vector variances;  ///< Of the noise at each step.
  Vector path;
};

/// The covariance of position and velocity, as the filter carries it.
struct Spread {
  double xx = 0, xv = 0, vv = 0;

  void advance(Recurrence recurrence, double variance) {
    const double alpha = recurrence.alpha;
    const double gamma = recurrence.momentum;
    const double with_position = gamma * xv - alpha * xx;
    vv = gamma * (gamma * vv - alpha * xv) - alpha * with_position + variance;
    xx += 2 * with_position + vv;
    xv = with_position + vv;
  }
};

/// One column of the factors of Σ − λI.
struct Pivot {
  double inverse;
  Phase gain;

  /// Observes the position, and so updates `spread`.
  static Pivot take(Spread& spread, double shift) {
    const double gap = spread.xx - shift;
    const double inverse = 1 / (gap == 0 ? shift * 1e-16 : gap);
    const Phase gain{spread.xx * inverse, spread.xv * inverse};
    spread = {-shift * gain.position, -shift * gain.velocity,
              spread.vv - spread.xv * gain.velocity};
    return {inverse, gain};
  }

  /// One step of forward substitution: returns the entry of F⁻¹ b.
  double innovation(Recurrence recurrence, Phase& expected, double entry) const {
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

std::array<Index, kShifts> count_above(const Model& model, const Shifts& shifts) {
  std::array<Spread, kShifts> spreads{};
  std::array<Phase, kShifts> ones{};
  std::array<Phase, kShifts> paths{};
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
Shifts bisect(const Model& model, Index first, double trace) {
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
  ShiftedCovariance(const Model& model, double shift) : recurrence_(model.recurrence) {
    Spread spread;
    for (const double variance : model.variances) {
      spread.advance(recurrence_, variance);
      pivots_.push_back(Pivot::take(spread, shift));
    }
  }

  Vector solve(Vector vector) const {
    Phase expected;
    for (std::size_t t = 0; t < vector.size(); ++t) {
      vector[t] = pivots_[t].innovation(recurrence_, expected, vector[t]) * pivots_[t].inverse;
    }
    Phase adjoint;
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

Vector eigenvector(const Model& model, double eigenvalue, Index seed) {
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

/// Each step's noise adds its variance times the centred squared length of the impulse response.
double total_variance(const Model& model) {
  const Index n = std::ssize(model.path);
  double total = dot(model.path, model.path);
  double mean = 0;
  double spread = 0;
  Phase response;
  for (Index length = 1; length <= n; ++length) {
    response = model.recurrence.step(response, length == 1 ? 1 : 0);
    const double deviation = response.position - mean;
    mean += deviation / static_cast<double>(length);
    spread += deviation * (response.position - mean);
    const double zeros_before = static_cast<double>(n - length) / static_cast<double>(n);
    total += model.variances[n - length] *
             (spread + mean * mean * static_cast<double>(length) * zeros_before);
  }
  return total;
}

}  // namespace

Prediction predict(const Walk& walk, Index components) {
  check_walk(walk);
  if (walk.steps < 2 || components < 1) reject("a prediction needs two steps and one component");
  const Model model(walk);
  const Index count = std::min(components, walk.steps - 1);
  Prediction prediction;
  prediction.total_variance = total_variance(model);
  prediction.eigenvalues.resize(count);
  Matrix vectors(count, walk.steps);
#pragma omp parallel for schedule(dynamic)
  for (Index first = 0; first < count; first += kShifts) {
    if (!(prediction.total_variance > 0)) continue;
    const Shifts values = bisect(model, first, prediction.total_variance);
    for (Index k = first; k < std::min(count, first + kShifts); ++k) {
      prediction.eigenvalues[k] = values[k - first];
      std::ranges::copy(eigenvector(model, values[k - first], k), &vectors(k, 0));
    }
  }
  prediction.scores = scores_from(vectors, prediction.eigenvalues);
  prediction.cosine_content = cosine_contents(prediction.scores);
  prediction.explained_variance_ratio =
      shares_of(prediction.eigenvalues, count, prediction.total_variance);

  // The large-n formulas assume that the process forgets its start, or at least its velocity.
  if (walk.drift == 0 && walk.decay == 0 && (std::abs(walk.momentum) < 1 || walk.alpha == 0)) {
    prediction.asymptotic_eigenvalues = filter_gains(model.recurrence, walk.steps);
  }
  if (walk.decay == 0) prediction.critical_radius = critical_radius(model.recurrence);
  return prediction;
}

}  // namespace gramscope
