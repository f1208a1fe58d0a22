#include "pca/error_bound.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <random>

#include "core/statistics.hpp"
#include "cpu/lapack.hpp"

namespace gramscope::detail {
namespace {

constexpr double kFloat32Unit = 0x1p-24;
/// A running sum of a thousand terms of one sign is off by about 16 roundings. This is twice that.
constexpr double kSumError = 32 * kFloat32Unit;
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

/// λ₁ from below, which is the safe side. The trace only keeps the powers in range.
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

/// ‖(xₜ − x₀) − φ (xₜ₋₁ − x₀)‖², as the Gram matrix has it.
double whitened_square(const Matrix& gram, Index t, double phi) {
  const auto from_start = [&](Index i, Index j) {
    return (gram(i, j) - gram(i, 0)) - (gram(0, j) - gram(0, 0));
  };
  return from_start(t, t) - 2 * phi * from_start(t, t - 1) + phi * phi * from_start(t - 1, t - 1);
}

/// ‖xₜ − xₜ₋₁‖², as the Gram matrix has it.
double squared_step(const Matrix& gram, Index t) {
  return (gram(t, t) - gram(t, t - 1)) + (gram(t - 1, t - 1) - gram(t, t - 1));
}

/// Replaces G by the Cholesky factor of G / scale + shift · I. Returns whether there is one.
bool factor_shifted(Matrix& gram, double scale, double shift) {
  const Index rows = gram.rows();
  for (Index at = 0; at < rows * rows; ++at) gram.data()[at] /= scale;
  for (Index row = 0; row < rows; ++row) gram(row, row) += shift;
  int info = 0;
  dpotrf_("U", blas_int(rows), gram.data(), blas_int(rows), info);
  return info == 0;
}

/// The squared error of a float32 sum of products, over what independent roundings would give. One
/// rounding of a sum s has a variance of about (us)² / 6.
double rounding_coherence(std::span<const float> left, std::span<const float> right) {
  float sum = 0;
  double error = 0;
  double variance = 0;
  for (std::size_t at = 0; at < left.size(); ++at) {
    const double exact = sum + static_cast<double>(left[at]) * right[at];
    sum = static_cast<float>(exact);
    error += sum - exact;
    variance += (kFloat32Unit * exact) * (kFloat32Unit * exact) / 6;
  }
  return variance > 0 ? error * error / variance : 0;
}

}  // namespace

double repeated_roundings(Backend& device, ConstMatrixView panel) {
  constexpr Index kRows = 12;
  constexpr Index kCols = 512;
  // Evenly spaced rows after the trend, in the middle of the panel.
  const Index rows = std::min(kRows, panel.rows - 1);
  const Index cols = std::min(kCols, panel.cols);
  ConstMatrixView spaced = panel.block(1, (panel.cols - cols) / 2, rows, cols);
  spaced.stride *= (panel.rows - 1) / rows;
  std::vector<float> sample(rows * cols);
  with_type(panel.type, [&]<class T>(T) {
    std::vector<T> stored(sample.size());
    device.copy(spaced, {stored.data(), rows, cols, cols, panel.type});
    std::ranges::transform(stored, sample.begin(),
                           [](T value) { return static_cast<float>(value); });
  });
  const auto row = [&](Index at) { return std::span(sample).subspan(at * cols, cols); };
  double coherence = 0;
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < i; ++j) coherence += rounding_coherence(row(i), row(j));
  }
  const Index pairs = std::max<Index>(1, rows * (rows - 1) / 2);
  return std::max(1.0, coherence / static_cast<double>(pairs));
}

RoundingEnvelope::RoundingEnvelope(Index rows, std::span<const Index> restarts)
    : rows_(rows),
      finest_(2 * static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(rows))) + 2),
      continues_(rows, 1) {
  weights.resize(kTerms * (2 * finest_ + 1) * rows);
  for (const Index row : restarts) continues_[row] = 0;
}

/// Filter ±k has |φ| = 1 − 2^(−k/2), except that the finest has |φ| = 1.
Index RoundingEnvelope::filter_of(double phi) const {
  const double level = -2 * std::log2(std::max(1 - std::abs(phi), 1e-300));
  return std::min<Index>(std::llround(level), finest_) * (phi < 0 ? -1 : 1);
}

double RoundingEnvelope::phi_of(Index filter) const {
  const auto level = static_cast<double>(filter);
  const double size = std::abs(filter) == finest_ ? 1 : 1 - std::exp2(-std::abs(level) / 2);
  return std::copysign(size, level);
}

Index RoundingEnvelope::offset_of(Term term, Index filter) const {
  return (term * (2 * finest_ + 1) + finest_ + filter) * rows_;
}

std::span<double> RoundingEnvelope::weights_of(Term term) {
  return std::span(weights).subspan(offset_of(term, -finest_), weights.size() / kTerms);
}

bool RoundingEnvelope::empty() const {
  return unweighted_parts == 0 &&
         std::ranges::all_of(weights, [](double weight) { return weight == 0; });
}

void RoundingEnvelope::add(const Product& product) {
  double* linear = &weights[offset_of(kLinear, filter_of(product.phi))];
  double* cross = &weights[offset_of(kCross, filter_of(product.phi))];
  // Roundings that repeat k times make an entry's error √k times as large, and its neighbours' lean
  // the same way. The margin covers up to k = 2.
  const double sum_error = kSumError * std::max(1.0, product.repeats / 2);
  const double operand_variance = is_wide(product.type) ? 0 : kBfloat16Unit * kBfloat16Unit;
  const double distinct_cols = static_cast<double>(product.cols) / product.repeats;
  for (Index row = 0; row < rows_; ++row) {
    const double square = product.squares[row];
    // Sums of nearly orthogonal rows stay small, so a row's errors have a norm that grows with its
    // overlaps.
    const double spread = 1 + std::sqrt(product.overlaps[row]);
    linear[row] += square * (sum_error * spread + operand_variance * spread * spread);
    // Rounded operands average out over the d columns that carry the rows. An entry then has the
    // variance 2u²/d, and the matrix the squared norm 8u² n/d. The overlaps are about 1 + n/d.
    const double rows_per_column =
        std::max(product.overlaps[row] - 1, static_cast<double>(rows_) / distinct_cols);
    cross[row] += square * 8 * operand_variance * rows_per_column;
  }
}

RoundingEnvelope& RoundingEnvelope::operator+=(const RoundingEnvelope& other) {
  std::ranges::transform(weights, other.weights, weights.begin(), std::plus());
  unweighted_parts += other.unweighted_parts;
  return *this;
}

/// The weight of the run's first row is that of its offset, which centring removes.
RoundingEnvelope RoundingEnvelope::of_run(Index first, Index rows) const {
  RoundingEnvelope own(rows);
  own.unweighted_parts = unweighted_parts;
  // Several runs are only ever differenced, which is the finest filter of either grid.
  for (const Term term : {kLinear, kCross}) {
    std::copy_n(&weights[offset_of(term, finest_) + first + 1], rows - 1,
                &own.weights[own.offset_of(term, own.finest_) + 1]);
  }
  return own;
}

void RoundingEnvelope::calibrate(const Matrix& gram, std::span<const double> motion) {
  if (unweighted_parts > 0) add_unweighted_parts(gram);
  if (motion.empty()) return;
  cover_shared_errors(gram, motion);
  cover_single_errors(gram, motion);
}

/// They are taken to be the whole sum, in float32, with the filter that suits the whole.
void RoundingEnvelope::add_unweighted_parts(const Matrix& gram) {
  constexpr double kTypicalOverlaps = 4;
  double motion = 0;
  double variance = gram(0, 0);
  for (Index t = 1; t < rows_; ++t) {
    motion += squared_step(gram, t);
    variance += gram(t, t);
  }
  if (!(variance > 0)) return;
  const double phi = nearest_phi(1 - motion / variance / 2);
  std::vector<double> squares(rows_);
  for (Index t = 1; t < rows_; ++t) squares[t] = std::abs(whitened_square(gram, t, phi));
  const std::vector<double> overlaps(rows_, kTypicalOverlaps);
  add({phi, ElementType::float32, rows_, squares, overlaps});
}

/// Roundings may repeat in columns that no sample has seen. The errors of the steps show that for
/// all columns. With rₜ for such an error over what B allows it, a matrix of errors like these has
/// a norm of 2 √(Σ rₜ²) times B.
void RoundingEnvelope::cover_shared_errors(const Matrix& gram, std::span<const double> motion) {
  // What float64 loses where a short step is read off long rows, over their squared length.
  constexpr double kReadingError = 1e-13;
  // Rounded operands move a square √6 times as far as a product of two rows.
  constexpr double kSquareOverProduct = 2.45;
  const std::vector<double> linear = step_forms(kLinear);
  const std::vector<double> cross = step_forms(kCross);
  double longest = 0;
  for (Index t = 0; t < rows_; ++t) longest = std::max(longest, gram(t, t));
  std::vector<double> ratios;
  for (Index t = 1; t < rows_; ++t) {
    const double allowed = linear[t] + std::sqrt(cross[t]) * std::sqrt(motion[t]);
    if (allowed > 0)
      ratios.push_back((squared_step(gram, t) - motion[t]) / (allowed + kReadingError * longest));
  }
  const bool operands_rounded = std::ranges::max(cross) > 0;
  // Tensor cores truncate, which shrinks all squares alike and leaves the other entries alone.
  if (operands_rounded) remove_mean(ratios);
  const double norm = 2 * std::sqrt(dot(ratios, ratios));
  const double widening = std::max(1.0, operands_rounded ? norm / kSquareOverProduct : norm);
  for (double& weight : weights_of(kLinear)) weight *= widening;
  for (double& weight : weights_of(kCross)) weight *= widening * widening;
}

/// A few loud entries in a row do not average out either, and leave no sign in its overlaps. Where
/// a step is off by more than half of what its own row allows, the row gets twice that error.
void RoundingEnvelope::cover_single_errors(const Matrix& gram, std::span<const double> motion) {
  double allowed_since_restart = 0;
  for (Index t = 1; t < rows_; ++t) {
    double* heaviest = &weights[offset_of(kLinear, 0) + t];
    double linear = 0;
    double cross = 0;
    for (Index filter = -finest_; filter <= finest_; ++filter) {
      double& weight = weights[offset_of(kLinear, filter) + t];
      if (weight > *heaviest) heaviest = &weight;
      linear += weight;
      cross += weights[offset_of(kCross, filter) + t];
    }
    const double allowed_by_row = linear + std::sqrt(cross) * std::sqrt(motion[t]);
    // The step into a run is put together from all rows of the run before.
    const bool starts_run = continues_[t] == 0;
    const double allowed = allowed_by_row + (starts_run ? allowed_since_restart : 0);
    const double error = std::abs(squared_step(gram, t) - motion[t]);
    if (error > allowed / 2) *heaviest += 2 * error;
    allowed_since_restart = (starts_run ? 0 : allowed_since_restart) + allowed_by_row;
  }
}

/// C B x for a centred x, where C centres. F takes whitened rows y to cₜ = φ cₜ₋₁ + yₜ + y₀: row 0
/// is their trend, which every other row gets back.
std::vector<double> RoundingEnvelope::apply(Term term, std::span<const double> vector) const {
  std::vector<double> image(rows_);
  std::vector<double> whitened(rows_);
  for (Index filter = -finest_; filter <= finest_; ++filter) {
    const double* weight = &weights[offset_of(term, filter)];
    const double phi = phi_of(filter);
    // Fᵀ x, which runs the filter backwards.
    double trend = 0;
    double later = 0;
    for (Index t = rows_ - 1; t > 0; --t) {
      whitened[t] = vector[t] + phi * later;
      trend += whitened[t];
      later = continues_[t] * whitened[t];
    }
    // F diag(weights) of that.
    double position = 0;
    for (Index t = 1; t < rows_; ++t) {
      position = continues_[t] * phi * position + weight[t] * whitened[t] + weight[0] * trend;
      image[t] += position;
    }
  }
  remove_mean(image);
  return image;
}

/// xᵀBx for each step x = eₜ − eₜ₋₁, by cₜ − cₜ₋₁ = (φ − 1) cₜ₋₁ + yₜ + y₀.
std::vector<double> RoundingEnvelope::step_forms(Term term) const {
  std::vector<double> forms(rows_);
  for (Index filter = -finest_; filter <= finest_; ++filter) {
    const double* weight = &weights[offset_of(term, filter)];
    const double phi_within_runs = phi_of(filter);
    // Of cₜ₋₁: its form without the trend, and how many times it holds the trend.
    double position_form = 0;
    double trends = 0;
    for (Index t = 1; t < rows_; ++t) {
      const double phi = continues_[t] * phi_within_runs;
      const double trends_in_step = (phi - 1) * trends + 1;
      forms[t] += (phi - 1) * (phi - 1) * position_form + weight[t] +
                  trends_in_step * trends_in_step * weight[0];
      position_form = phi * phi * position_form + weight[t];
      trends += trends_in_step;
    }
  }
  return forms;
}

/// The largest xᵀBx / xᵀAx, by the power method on A⁻¹B, given the Cholesky factor of A / scale.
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
    const double form_of_a = dot(vector, image);
    if (form_of_a == 0) break;
    remove_mean(vector);
    const double squared_length = dot(vector, vector);
    normalize_length(vector);
    image = apply(term, vector);
    const double form_of_b = dot(vector, image) / scale * squared_length;
    ratio = form_of_b / form_of_a;
  }
  return ratio;
}

RoundingEnvelope::Established RoundingEnvelope::establish(Backend& device, ConstMatrixView gram,
                                                          double wanted, bool settle_for_less,
                                                          StopToken& stop) const {
  // As shares of λ₁: the floor that a bound should reach, with a margin, and the values of τ. It
  // starts below the floor, and rises until the bound holds at least above it.
  constexpr double kFloor = 0.9e-8;
  constexpr std::array kShifts{1e-9, 1e-7, 1e-5, 1e-3, 1e-1};
  const double trace = device.sum(diagonal_of(gram));
  if (empty() || !(trace > 0)) return {{ErrorBound{}}};
  Matrix factor = download(device, gram);
  const double largest = estimate_largest(factor, trace);
  Established result{{}, false};
  for (const double shift : kShifts) {
    stop.check();
    const bool below_floor = shift < kFloor;
    if (!below_floor) device.copy(gram, factor.view());
    if (factor_shifted(factor, largest, shift)) {
      // With A = G + τI: b = max xᵀ B_linear x / xᵀAx + √(max xᵀ B_cross x / xᵀAx).
      const double relative = largest_ratio(kLinear, factor, largest) +
                              std::sqrt(largest_ratio(kCross, factor, largest));
      const ErrorBound bound{relative, relative * shift * largest};
      result.bounds.push_back(bound);
      result.reaches_floor = below_floor && bound.relative_at(kFloor * largest) <= 0.99 * wanted;
      const bool holds_above_shift = relative <= wanted / 2;
      if (result.reaches_floor || holds_above_shift) break;
    }
    if (!settle_for_less) break;
  }
  return result;
}

}  // namespace gramscope::detail
