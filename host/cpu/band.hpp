#pragma once

#include <vector>

#include "backend/backend.hpp"

namespace gramscope::detail {

/// A symmetric matrix with `kWidth` diagonals below the main one, stored by columns. Each column
/// has room for the bulge that `tridiagonalize` chases, and zeros after it for whole-vector loads.
class Band {
 public:
  static constexpr Index kWidth = 32;
  static constexpr Index kColumn = 2 * kWidth + 8;

  explicit Band(Index order) : order_(order), entries_((order + 2 * kWidth) * kColumn) {}

  Index order() const { return order_; }
  /// For row ≥ col.
  double& operator()(Index row, Index col) { return entries_[col * (kColumn - 1) + row]; }
  double operator()(Index row, Index col) const { return entries_[col * (kColumn - 1) + row]; }

 private:
  Index order_;
  std::vector<double> entries_;
};

/// I − tau v vᵀ
struct alignas(64) Reflector {
  double v[Band::kWidth];
  double tau;
};

/// Reduces a band with entries of order 1 to a tridiagonal one with the same eigenvalues.
void tridiagonalize(Band& band, const ProgressCallback& poll);

}  // namespace gramscope::detail
