#include "pca/error_bound.hpp"

#include <bit>
#include <cmath>
#include <random>

#include "core/statistics.hpp"
#include "cpu/lapack.hpp"

namespace gramscope::detail {
namespace {

constexpr double kFloat32Unit = 0x1p-24;
/// The root mean square of rounding to bfloat16.
constexpr double kBfloat16Unit = 1.7e-3;
constexpr int kPowerIterations = 12;

void normalize_length(std::vector<double>& vector) {
  const double length = std::sqrt(dot(vector, vector));
  for (double& value : vector) value = length > 0 ? value / length : 0;
}

std::vector<double> random_direction(Index size) {
  std::mt19937_64 random(size);
  std::vector<double> vector(size);
  for (double& value : vector) value = static_cast<double>(random() >> 11U) * 0x1p-53 - 0.5;
  remove_mean(vector);
  return vector;
}

/// From below, which is the safe side.
double estimate_largest(const Matrix& gram, double trace) {
  std::vector<double> vector = random_direction(gram.rows());
  std::vector<double> image(gram.rows());
  double largest = 0;
  for (int iteration = 0; iteration < kPowerIterations / 2; ++iteration) {
    normalize_length(vector);
    for (Index row = 0; row < gram.rows(); ++row)
      image[row] = dot(vector, {&gram(row, 0), vector.size()}) / trace;
    largest = std::sqrt(dot(image, image)) * trace;
    vector.swap(image);
  }
  return largest;
}

}  // namespace

RoundingEnvelope::RoundingEnvelope(Index rows, std::span<const Index> restarts)
    : rows_(rows),
      finest_(2 * static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(rows))) + 2),
      weights_(kTerms * (2 * finest_ + 1) * rows + 1),
      continues_(rows, 1) {
  for (const Index row : restarts) continues_[row] = 0;
}

Index RoundingEnvelope::filter_of(double phi) const {
  const double level = -2 * std::log2(std::max(1 - std::abs(phi), 1e-300));
  return std::min<Index>(std::llround(level), finest_) * (phi < 0 ? -1 : 1);
}

double RoundingEnvelope::phi_of(Index filter) const {
  const auto level = static_cast<double>(filter);
  return std::copysign(std::abs(filter) == finest_ ? 1 : 1 - std::exp2(-std::abs(level) / 2),
                       level);
}

Index RoundingEnvelope::offset_of(Term term, Index filter) const {
  return (term * (2 * finest_ + 1) + finest_ + filter) * rows_;
}

bool RoundingEnvelope::empty() const {
  return std::ranges::all_of(weights_, [](double weight) { return weight == 0; });
}

void RoundingEnvelope::add(double phi, std::span<const double> squares,
                           std::span<const double> overlaps, Index cols, ElementType products) {
  double* linear = &weights_[offset_of(kLinear, filter_of(phi))];
  double* cross = &weights_[offset_of(kCross, filter_of(phi))];
  const double operands = is_wide(products) ? 0 : kBfloat16Unit * kBfloat16Unit;
  for (Index row = 0; row < rows_; ++row) {
    // A running sum of a thousand like terms is off by about 16 roundings. Sums of nearly
    // orthogonal rows stay small, so a row's errors have a norm that grows with its overlaps.
    const double spread = 1 + std::sqrt(overlaps[row]);
    linear[row] += squares[row] * (32 * kFloat32Unit * spread + operands * spread * spread);
    // Rounded operands average out over as many columns as carry the rows, which is n / overlaps.
    const double crowding =
        std::max(overlaps[row] - 1, static_cast<double>(rows_) / static_cast<double>(cols));
    cross[row] += squares[row] * 8 * operands * crowding;
  }
}

void RoundingEnvelope::calibrate(const Matrix& gram, std::span<const double> motion) {
  // ‖(xₜ − x₀) − φ (xₜ₋₁ − x₀)‖²
  const auto whitened = [&](Index t, double phi) {
    const auto from_start = [&](Index i, Index j) {
      return (gram(i, j) - gram(i, 0)) - (gram(0, j) - gram(0, 0));
    };
    return from_start(t, t) - 2 * phi * from_start(t, t - 1) + phi * phi * from_start(t - 1, t - 1);
  };
  if (weights_.back() == 0) {
    // A few loud entries in a row do not average out, and leave no sign in its overlaps.
    double since_restart = 0;
    for (Index t = 1; t < std::ssize(motion); ++t) {
      const double step = (gram(t, t) - gram(t, t - 1)) + (gram(t - 1, t - 1) - gram(t, t - 1));
      double* heaviest = &weights_[offset_of(kLinear, 0) + t];
      double linear = 0;
      double cross = 0;
      for (Index filter = -finest_; filter <= finest_; ++filter) {
        double& weight = weights_[offset_of(kLinear, filter) + t];
        if (weight > *heaviest) heaviest = &weight;
        linear += weight;
        cross += weights_[offset_of(kCross, filter) + t];
      }
      const double error = std::abs(step - motion[t]);
      const double own = linear + std::sqrt(cross * motion[t]);
      // The step into a run is put together from all rows of the run before.
      if (error > (own + (continues_[t] != 0 ? 0 : since_restart)) / 2) *heaviest += 2 * error;
      since_restart = continues_[t] * since_restart + own;
    }
    return;
  }
  // The unknown part is taken to have had the filter that suits the whole.
  double steps = 0;
  double variance = gram(0, 0);
  for (Index t = 1; t < rows_; ++t) {
    steps += whitened(t, 1);
    variance += gram(t, t);
  }
  if (!(variance > 0)) return;
  const double phi = nearest_phi(1 - steps / variance / 2);
  std::vector<double> squares(rows_);
  for (Index t = 1; t < rows_; ++t) squares[t] = std::abs(whitened(t, phi));
  add(phi, squares, std::vector<double>(rows_, 4), rows_, ElementType::float32);
}

/// Row 0 of the whitened rows is their trend, which every other row gets back.
std::vector<double> RoundingEnvelope::apply(Term term, std::span<const double> vector) const {
  std::vector<double> image(rows_);
  std::vector<double> whitened(rows_);
  for (Index filter = -finest_; filter <= finest_; ++filter) {
    const double* weights = &weights_[offset_of(term, filter)];
    const double phi = phi_of(filter);
    double trend = 0;
    double state = 0;
    for (Index t = rows_ - 1; t > 0; --t) {
      trend += whitened[t] = vector[t] + phi * state;
      state = continues_[t] * whitened[t];
    }
    state = 0;
    for (Index t = 1; t < rows_; ++t)
      image[t] += state =
          continues_[t] * phi * state + weights[t] * whitened[t] + weights[0] * trend;
  }
  remove_mean(image);
  return image;
}

/// The largest xᵀBx / xᵀAx, given the Cholesky factor of A / scale.
double RoundingEnvelope::largest_ratio(Term term, const Matrix& factor, double scale) const {
  const int order = blas_int(rows_);
  std::vector<double> image = apply(term, random_direction(rows_));
  double ratio = 0;
  for (int iteration = 0; iteration < kPowerIterations; ++iteration) {
    for (double& value : image) value /= scale;
    normalize_length(image);
    std::vector<double> vector = image;
    int info = 0;
    dpotrs_("U", order, 1, factor.data(), order, vector.data(), order, info);
    const double under_a = dot(vector, image);
    if (under_a == 0) break;
    remove_mean(vector);
    const double length = std::sqrt(dot(vector, vector));
    normalize_length(vector);
    image = apply(term, vector);
    ratio = dot(vector, image) / scale * length * length / under_a;
  }
  return ratio;
}

RoundingEnvelope::Established RoundingEnvelope::establish(Backend& device, ConstMatrixView gram,
                                                          double wanted, bool settle_for_less,
                                                          StopToken& stop) const {
  const double trace = device.sum(diagonal_of(gram));
  if (empty() || !(trace > 0)) return {{ErrorBound{}}};
  Matrix factor = download(device, gram);
  const double largest = estimate_largest(factor, trace);
  Established result{{}, false};
  // τ starts below the floor of 1e-8, and rises until the bound holds at least above it.
  for (const double shift : {1e-9, 1e-7, 1e-5, 1e-3, 1e-1}) {
    stop.check();
    const bool first = shift == 1e-9;
    if (!first) device.copy(gram, factor.view());
    for (Index at = 0; at < rows_ * rows_; ++at) factor.data()[at] /= largest;
    for (Index row = 0; row < rows_; ++row) factor(row, row) += shift;
    int info = 0;
    dpotrf_("U", blas_int(rows_), factor.data(), blas_int(rows_), info);
    if (info == 0) {
      const double relative = largest_ratio(kLinear, factor, largest) +
                              std::sqrt(largest_ratio(kCross, factor, largest));
      const ErrorBound& bound =
          result.bounds.emplace_back(ErrorBound{relative, relative * shift * largest});
      result.reaches_floor = first && bound.relative_at(0.9e-8 * largest) <= wanted * 0.99;
      if (result.reaches_floor || relative <= wanted / 2) break;
    }
    if (!settle_for_less) break;
  }
  return result;
}

}  // namespace gramscope::detail
