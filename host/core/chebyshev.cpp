// Subspace iteration with a Chebyshev filter. A round multiplies a block of vectors by a polynomial
// of the matrix that is small on the unwanted eigenvalues, and keeps the block orthonormal by
// Cholesky QR. All of that is queued without waiting. Only the Rayleigh–Ritz step that ends the
// round waits for the host, once, and its values give the next polynomial.
#include <cmath>
#include <numeric>

#include "core/eigenpairs.hpp"

namespace gramscope::detail {
namespace {

/// Eigenvalues below this share of the largest are lost in its rounding.
constexpr double kSmallestShare = 1e-13;

/// The logarithm of how much each degree of the filter for [0, cut] favours this eigenvalue.
double growth_rate(double value, double cut) {
  return std::acosh(std::max(2 * value / cut - 1, 1.0));
}

bool is_identity(ConstMatrixView square) {
  for (Index i = 0; i < square.rows; ++i) {
    for (Index j = 0; j < square.cols; ++j) {
      if (!(std::abs(square.row<double>(i)[j] - (i == j ? 1 : 0)) <= 1e-13)) return false;
    }
  }
  return true;
}

/// Bounds ‖y R‖ for each row y of `mixtures`, from R Rᵀ. That squares what cancels in y R, so the
/// rounding is added. It is slight for a block that is nearly the Ritz vectors already.
std::vector<double> lengths_of(const Matrix& mixtures, ConstMatrixView gram) {
  constexpr double kRounding = 1e-15;
  std::vector<double> lengths(mixtures.rows());
  for (Index k = 0; k < mixtures.rows(); ++k) {
    const double* y = &mixtures(k, 0);
    double square = 0;
    double uncancelled = 0;
    for (Index i = 0; i < gram.rows; ++i) {
      const auto* overlaps = gram.row<double>(i);
      square += y[i] * std::inner_product(y, y + gram.cols, overlaps, 0.0);
      uncancelled += std::abs(y[i]) * std::sqrt(overlaps[i]);
    }
    lengths[k] = std::sqrt(std::abs(square) + kRounding * uncancelled * uncancelled);
  }
  return lengths;
}

/// Works on the matrix over its trace, so that nothing overflows.
class FilteredSubspace {
 public:
  FilteredSubspace(const Backends& backends, ConstMatrixView symmetric, double trace, Index size)
      : device_(backends.device),
        host_(backends.host),
        matrix_(symmetric),
        scale_(1 / trace),
        block_(device_, size, symmetric.rows),
        previous_(device_, size, symmetric.rows),
        spare_(device_, size, symmetric.rows),
        small_(device_, 3 * size, size) {
    device_.noise({.purpose = Purpose::start_vectors}, block_);
  }

  /// Plain powers, for a start that knows nothing of the spectrum. The shift keeps the block's rank
  /// where the matrix has less.
  void power_step() {
    multiply(1, 0, spare_);
    device_.axpby(1, spare_, kSmallestShare, block_);
    orthonormalize();
    orthonormalize();
  }

  /// T₀ = 1, T₁ = x and Tⱼ₊₁ = 2x Tⱼ − Tⱼ₋₁, with x = 2A/cut − 1. Recombining the rows of both
  /// terms alike leaves the span as it is, so the recurrence can go on through Cholesky QR.
  void filter(Index degree, double cut) {
    // Rows may grow apart by this much before they are made orthonormal again.
    const double most_growth = std::log(1e5);
    const double rate = growth_rate(values_[0] + residuals_[0], cut);
    const auto period = static_cast<Index>(std::clamp(most_growth / rate, 1.0, 8.0));
    for (Index step = 1; step <= degree; ++step) {
      const double weight = step == 1 ? 1 : 2;
      device_.axpby(-weight, block_, 1 - weight, previous_);
      multiply(2 * weight / cut, 1, previous_);
      std::swap(block_, previous_);
      if (step % period != 0 || step == degree) continue;
      orthonormalize();
      recombine(weights(), previous_);
    }
    orthonormalize();
    orthonormalize();
  }

  /// Makes the block the Ritz vectors. False if it has lost its rank.
  bool rayleigh_ritz() {
    const Index size = block_.rows;
    Matrix small = project();
    // Eigenvalues that span many orders of magnitude can take more than two passes.
    for (int pass = 0; !is_identity(rows_of(small.view(), size, size)); ++pass) {
      if (pass == 3) return false;
      orthonormalize();
      small = project();
    }
    const MatrixView projection = rows_of(small.view(), 0, size);
    host_.symmetrize(projection, nullptr, nullptr);
    Matrix mixtures(size, size);
    values_ = host_.eigh(projection, mixtures.view(), [](double) {});
    device_.copy(mixtures.view(), weights());
    recombine(weights(), block_);
    residuals_ = lengths_of(mixtures, rows_of(small.view(), 2 * size, size));
    return true;
  }

  const std::vector<double>& values() const { return values_; }
  const std::vector<double>& residuals() const { return residuals_; }

  Eigenpairs result(Index count) const {
    Eigenpairs pairs{{}, upload(device_, rows_of(block_, 0, count))};
    for (Index k = 0; k < count; ++k) pairs.values.push_back(values_[k] / scale_);
    return pairs;
  }

 private:
  MatrixView weights() const { return rows_of(small_, 0, block_.rows); }

  /// out = factor · block · A + beta · out
  void multiply(double factor, double beta, MatrixView out) {
    device_.gemm(factor * scale_, block_, Transpose::no, matrix_, Transpose::yes, beta, out);
  }

  /// For the block B, a stack of H = B A Bᵀ, B Bᵀ and R Rᵀ, where R = B A − H B. The residual of
  /// the Ritz vector y B is y R.
  Matrix project() {
    const Index size = block_.rows;
    multiply(1, 0, previous_);
    device_.gemm(1, previous_, Transpose::no, block_, Transpose::yes, 0, weights());
    device_.gemm(1, block_, Transpose::no, block_, Transpose::yes, 0, rows_of(small_, size, size));
    device_.gemm(-1, weights(), Transpose::no, block_, Transpose::no, 1, previous_);
    device_.gemm(1, previous_, Transpose::no, previous_, Transpose::yes, 0,
                 rows_of(small_, 2 * size, size));
    return download(device_, small_);
  }

  void recombine(ConstMatrixView by, Array& rows) {
    device_.gemm(1, by, Transpose::no, rows, Transpose::no, 0, spare_);
    std::swap(rows, spare_);
  }

  /// One pass of Cholesky QR, which leaves its `weights`. Only a second reaches full accuracy.
  void orthonormalize() {
    device_.gemm(1, block_, Transpose::no, block_, Transpose::yes, 0, weights());
    device_.inverse_cholesky(weights());
    recombine(weights(), block_);
  }

  Backend& device_;
  Backend& host_;
  ConstMatrixView matrix_;
  double scale_;
  Array block_;
  Array previous_;
  Array spare_;
  Array small_;
  std::vector<double> values_;
  std::vector<double> residuals_;
};

}  // namespace

std::optional<Eigenpairs> chebyshev_eigenpairs(const Backends& backends, ConstMatrixView symmetric,
                                               double trace, const KrylovPlan& plan,
                                               const ProgressCallback& progress) {
  constexpr Index kPowerSteps = 3;
  if (!(trace > 1e-280)) return std::nullopt;
  // The further the block reaches beyond the wanted values, the faster they converge.
  const Index size = round_up(plan.wanted + std::max<Index>(20, plan.wanted / 2), 8);
  FilteredSubspace subspace(backends, symmetric, trace, size);
  for (Index step = 0; step < kPowerSteps; ++step) subspace.power_step();
  // Early Ritz values say little about the gap, so early rounds are kept short.
  double highest_degree = 16;
  for (Index products = kPowerSteps; subspace.rayleigh_ritz(); highest_degree *= 2) {
    const std::vector<double>& values = subspace.values();
    const double cut = std::max(values.back(), kSmallestShare * values[0]);
    double needed = 0;
    for (Index k = 0; k < plan.wanted; ++k) {
      const double excess = subspace.residuals()[k] / plan.allowed_residual(k, values);
      if (excess > 1) needed = std::max(needed, std::log(2 * excess) / growth_rate(values[k], cut));
    }
    if (needed == 0) return subspace.result(plan.wanted);
    if (products >= plan.most_products) break;
    progress(static_cast<double>(products) / plan.most_products);
    // The cut lies below the first unwanted value, so the rates are a little too hopeful.
    const auto degree = static_cast<Index>(std::min(1.4 * needed + 2, highest_degree));
    subspace.filter(degree, cut);
    products += degree;
  }
  return std::nullopt;
}

}  // namespace gramscope::detail
