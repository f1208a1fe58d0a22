// How far the rounding of float32 or bfloat16 products can have moved each eigenvalue.
//
// Rounding errs by about u √(Wᵢᵢ Wⱼⱼ) in an entry of the whitened rows' Gram matrix W. Undoing the
// filter F turns that into an error within ±B, for an envelope B = κu F diag(W) Fᵀ. Where
// B ≤ b (G + τI), no eigenvalue λ of G has moved by more than b (λ + τ). The factors κ are
// estimates with a margin, which the tests hold against a float64 SVD.
#pragma once

#include <span>
#include <vector>

#include "backend/array.hpp"
#include "core/progress.hpp"

namespace gramscope::detail {

/// Each eigenvalue λ is within relative · λ + absolute of the truth.
struct ErrorBound {
  double relative = 0;
  double absolute = 0;

  double relative_at(double value) const { return relative + absolute / value; }
};

/// The relative error that a mode promises for the eigenvalues that it counts as reliable.
inline double promised_error(Precision precision) {
  return precision == Precision::float64 ? 1e-6 : precision == Precision::mixed ? 1e-4 : 3e-3;
}

/// B as one weight for each row and filter, so that it is small and adds up over columns.
class RoundingEnvelope {
 public:
  /// At each row of `restarts`, the filter starts again from row 0.
  explicit RoundingEnvelope(Index rows = 0, std::span<const Index> restarts = {});

  /// Filters come from a grid, which is finest near ±1.
  double nearest_phi(double phi) const { return phi_of(filter_of(phi)); }

  /// For a product of `cols` columns that were whitened with `phi`. `squares` is its diagonal, and
  /// `overlaps` holds each row's squared cosines with all rows, summed.
  void add(double phi, std::span<const double> squares, std::span<const double> overlaps,
           Index cols, ElementType products);
  /// Marks a sum of which a part was multiplied without an envelope.
  void mark_incomplete() { weights_.back() = 1; }
  /// Once the sum is whole: adds what `motion`, the exact squared steps, shows to be lost.
  void calibrate(const Matrix& gram, std::span<const double> motion);

  /// Whether all products were float64.
  bool empty() const;
  std::vector<double>& weights() { return weights_; }

  struct Established {
    std::vector<ErrorBound> bounds;  ///< All of them hold.
    bool reaches_floor = true;       ///< One is within `wanted` down to 1e-8 of the largest value.
  };
  /// For a centred Gram matrix. Costs a Cholesky factorisation, or a few where `wanted` is missed.
  Established establish(Backend& device, ConstMatrixView gram, double wanted, bool settle_for_less,
                        StopToken& stop) const;

 private:
  /// The error is linear in B, or, for rounded operands, within √(xᵀBx · xᵀGx).
  enum Term : std::uint8_t { kLinear, kCross, kTerms };

  Index filter_of(double phi) const;
  double phi_of(Index filter) const;
  Index offset_of(Term term, Index filter) const;
  std::vector<double> apply(Term term, std::span<const double> vector) const;
  double largest_ratio(Term term, const Matrix& factor, double scale) const;

  Index rows_;
  Index finest_;  ///< Filters are numbered from −finest_ to finest_.
  std::vector<double> weights_;
  std::vector<char> continues_;  ///< Whether a row's filter takes in the row before.
};

}  // namespace gramscope::detail
