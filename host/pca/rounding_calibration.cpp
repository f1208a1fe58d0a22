// The envelope takes roundings to be independent. This measures where they are not, and widens it.
#include <cmath>

#include "core/statistics.hpp"
#include "pca/error_bound.hpp"

namespace gramscope::detail {
namespace {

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

/// What the envelope allows the error in xᵀGx to be: xᵀ B_linear x + √(xᵀ B_cross x · xᵀGx).
double allowed_error(double linear_form, double cross_form, double gram_form) {
  return linear_form + std::sqrt(cross_form) * std::sqrt(gram_form);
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

/// The steps of the rows as their Gram matrix has them, from its diagonal, the entries below that,
/// and its first row.
class RoundingEnvelope::GramSteps {
 public:
  GramSteps(Matrix diagonal, Matrix subdiagonal, Matrix first_row)
      : diagonal_(std::move(diagonal)),
        subdiagonal_(std::move(subdiagonal)),
        first_row_(std::move(first_row)) {}

  /// ‖xₜ‖²
  double squared_norm(Index t) const { return diagonal_(t, 0); }
  /// ‖xₜ − xₜ₋₁‖²
  double squared_step(Index t) const {
    return (squared_norm(t) - with_previous(t)) + (squared_norm(t - 1) - with_previous(t));
  }
  /// ‖(xₜ − x₀) − φ (xₜ₋₁ − x₀)‖²
  double whitened_square(Index t, double phi) const {
    return from_start(squared_norm(t), t, t) - 2 * phi * from_start(with_previous(t), t, t - 1) +
           phi * phi * from_start(squared_norm(t - 1), t - 1, t - 1);
  }

 private:
  /// xₜ · xₜ₋₁
  double with_previous(Index t) const { return subdiagonal_(t - 1, 0); }
  /// (xᵢ − x₀) · (xⱼ − x₀), given xᵢ · xⱼ.
  double from_start(double product, Index i, Index j) const {
    return (product - first_row_(0, i)) - (first_row_(0, j) - first_row_(0, 0));
  }

  Matrix diagonal_, subdiagonal_, first_row_;
};

void RoundingEnvelope::calibrate(Backend& device, ConstMatrixView gram, ConstMatrixView motion) {
  auto [diagonal, subdiagonal, first_row, exact] =
      download_all(device, diagonal_of(gram), diagonal_of(gram.block(1, 0, rows_ - 1, rows_ - 1)),
                   rows_of(gram, 0, 1), motion);
  const GramSteps steps(std::move(diagonal), std::move(subdiagonal), std::move(first_row));
  if (unweighted_parts > 0) add_unweighted_parts(steps);
  if (exact.rows() == 0) return;
  const std::span<const double> squared_steps(exact.data(), rows_);
  cover_shared_errors(steps, squared_steps);
  cover_single_errors(steps, squared_steps);
}

/// They are taken to be the whole sum, in float32, with the filter that suits the whole: that of
/// the lag-one correlation φ = 1 − Σ ‖xₜ − xₜ₋₁‖² / (2 Σ ‖xₜ‖²).
void RoundingEnvelope::add_unweighted_parts(const GramSteps& gram) {
  constexpr double kTypicalOverlaps = 4;
  double motion = 0;
  double variance = gram.squared_norm(0);
  for (Index t = 1; t < rows_; ++t) {
    motion += gram.squared_step(t);
    variance += gram.squared_norm(t);
  }
  if (!(variance > 0)) return;
  const double phi = nearest_phi(1 - motion / variance / 2);
  std::vector<double> squares(rows_);
  for (Index t = 1; t < rows_; ++t) squares[t] = std::abs(gram.whitened_square(t, phi));
  const std::vector<double> overlaps(rows_, kTypicalOverlaps);
  add({phi, ElementType::float32, rows_, squares, overlaps});
}

/// Roundings may repeat in columns that no sample has seen. The errors of the steps show that for
/// all columns. With rₜ for such an error over what B allows it, a matrix of errors like these has
/// a norm of 2 √(Σ rₜ²) times B.
void RoundingEnvelope::cover_shared_errors(const GramSteps& gram, std::span<const double> motion) {
  // What float64 loses where a short step is read off long rows, over their squared length.
  constexpr double kReadingError = 1e-13;
  // Rounded operands move a square √6 times as far as a product of two rows.
  constexpr double kSquareOverProduct = 2.45;
  const Parts linear = parts_of(kLinear);
  const Parts cross = parts_of(kCross);
  const std::vector<double> linear_forms = step_forms(linear);
  const std::vector<double> cross_forms = step_forms(cross);
  double longest = 0;
  for (Index t = 0; t < rows_; ++t) longest = std::max(longest, gram.squared_norm(t));
  std::vector<double> ratios;
  for (Index t = 1; t < rows_; ++t) {
    const double allowed = allowed_error(linear_forms[t], cross_forms[t], motion[t]);
    const double error = gram.squared_step(t) - motion[t];
    if (allowed > 0) ratios.push_back(error / (allowed + kReadingError * longest));
  }
  const bool operands_rounded = std::ranges::max(cross_forms) > 0;
  // Tensor cores truncate, which shrinks all squares alike and leaves the other entries alone.
  if (operands_rounded) remove_mean(ratios);
  const double norm = 2 * std::sqrt(dot(ratios, ratios));
  const double widening = std::max(1.0, operands_rounded ? norm / kSquareOverProduct : norm);
  widen(linear, widening);
  widen(cross, widening * widening);
}

/// A few loud entries in a row do not average out either, and leave no sign in its overlaps. Where
/// a step is off by more than half of what its own row allows, the row gets twice that error.
void RoundingEnvelope::cover_single_errors(const GramSteps& gram, std::span<const double> motion) {
  const Parts linear = parts_of(kLinear);
  const Parts cross = parts_of(kCross);
  const auto total_weight = [](const Parts& term, Index t) {
    double total = 0;
    for (const Part& part : term) total += part.weights[t];
    return total;
  };
  const auto heaviest_weight = [&](Index t) -> double& {
    Index at = offset_of(kLinear, 0) + t;
    for (const Part& part : linear) {
      if (part.weights[t] > weights[at]) at = &part.weights[t] - weights.data();
    }
    return weights[at];
  };
  double allowed_since_restart = 0;
  for (Index t = 1; t < rows_; ++t) {
    const double allowed_by_row =
        allowed_error(total_weight(linear, t), total_weight(cross, t), motion[t]);
    // The step into a run is put together from all rows of the run before.
    const bool starts_run = continues_[t] == 0;
    const double allowed = allowed_by_row + (starts_run ? allowed_since_restart : 0);
    const double error = std::abs(gram.squared_step(t) - motion[t]);
    if (error > allowed / 2) heaviest_weight(t) += 2 * error;
    allowed_since_restart = (starts_run ? 0 : allowed_since_restart) + allowed_by_row;
  }
}

}  // namespace gramscope::detail
