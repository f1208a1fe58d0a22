// Householder's reduction to tridiagonal form, bisection for the values, and a twisted
// factorisation for each vector. None of them branches on the data, so all lanes keep in step.
#include "cpu/small_eigh.hpp"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <new>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/small_eigh.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gramscope::detail::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// One matrix in each lane, scaled so that its largest entry is 1.
class LaneSolver {
  using Tag = hn::ScalableTag<double>;
  using Doubles = hn::Vec<Tag>;

 public:
  static constexpr Index kLanes = hn::MaxLanes(Tag());

  LaneSolver(Index order, Index count)
      : n_(order),
        count_(count),
        memory_(hwy::AllocateAligned<double>(kLanes * ((order + 5) * order + 3 * count))) {
    if (!memory_) throw std::bad_alloc();
    matrix_ = reinterpret_cast<Doubles*>(memory_.get());
    couplings_ = matrix_ + n_ * n_;
    taus_ = couplings_ + n_;
    vector_ = taus_ + n_;
    downward_ = vector_ + n_;
    upward_ = downward_ + n_;
    values_ = upward_ + n_;
    pivots_ = values_ + count_;
    below_ = pivots_ + count_;
  }

  /// At most `kLanes` matrices.
  void solve(ConstMatrixView stack, MatrixView values, MatrixView vectors) {
    load(stack);
    tridiagonalize();
    bisect();
    HWY_ALIGN double lanes[kLanes];
    for (Index k = 0; k < count_; ++k) {
      hn::Store(values_[k], Tag(), lanes);
      for (Index lane = 0; lane < values.rows; ++lane)
        values.row<double>(lane)[k] = lanes[lane] * magnitudes_[lane];
      find_vector(k);
      undo_reflections();
      for (Index i = 0; i < n_; ++i) {
        hn::Store(vector_[i], Tag(), lanes);
        for (Index lane = 0; lane < values.rows; ++lane)
          vectors.row<double>(lane * count_ + k)[i] = lanes[lane];
      }
    }
  }

 private:
  static HWY_INLINE Doubles all(double value) { return hn::Set(Tag(), value); }
  static HWY_INLINE Doubles all(Index value) { return all(static_cast<double>(value)); }
  /// A pivot far below the rounding of the entries, in place of one that cannot be divided by.
  static HWY_INLINE Doubles nonzero(Doubles pivot) {
    return hn::IfThenElse(hn::Abs(pivot) < all(1e-30), all(1e-30), pivot);
  }
  HWY_INLINE Doubles diagonal(Index i) const { return matrix_[i * n_ + i]; }

  /// The upper triangles. Spare lanes repeat the last matrix.
  void load(ConstMatrixView stack) {
    const double* entries[kLanes];
    for (Index lane = 0; lane < kLanes; ++lane)
      entries[lane] = stack.row<double>(std::min(lane * n_, stack.rows - n_));
    HWY_ALIGN double lanes[kLanes];
    Doubles largest = all(std::numeric_limits<double>::min());
    for (Index i = 0; i < n_; ++i) {
      for (Index j = i; j < n_; ++j) {
        for (Index lane = 0; lane < kLanes; ++lane)
          lanes[lane] = entries[lane][i * stack.stride + j];
        matrix_[i * n_ + j] = hn::Load(Tag(), lanes);
        largest = hn::Max(largest, hn::Abs(matrix_[i * n_ + j]));
      }
    }
    hn::StoreU(largest, Tag(), magnitudes_);
    const Doubles scale = all(1.0) / largest;
    for (Index i = 0; i < n_; ++i) {
      for (Index j = i; j < n_; ++j) matrix_[i * n_ + j] = matrix_[i * n_ + j] * scale;
    }
  }

  /// Row k keeps the v of its reflection I − τ v vᵀ. With p = τ A v and w = p − (τ pᵀv / 2) v, that
  /// turns the rest of A into A − v wᵀ − w vᵀ.
  void tridiagonalize() {
    Doubles* const w = vector_;
    for (Index k = 0; k + 1 < n_; ++k) {
      Doubles* const v = matrix_ + k * n_;
      Doubles squares = all(0.0);
      for (Index j = k + 1; j < n_; ++j) {
        squares = hn::MulAdd(v[j], v[j], squares);
        w[j] = all(0.0);
      }
      // A row that is zero already gets no reflection, and a coupling that bisection can divide by.
      const Doubles least = all(1e-100);
      const Doubles length = hn::Sqrt(hn::Max(squares, least));
      const Doubles tau =
          hn::IfThenElseZero(least < squares, all(1.0) / (length * (length + hn::Abs(v[k + 1]))));
      taus_[k] = tau;
      couplings_[k] = hn::Neg(hn::CopySign(length, v[k + 1]));
      v[k + 1] = v[k + 1] - couplings_[k];

      Doubles overlap = all(0.0);
      for (Index i = k + 1; i < n_; ++i) {
        const Doubles* const row = matrix_ + i * n_;
        const Doubles own = v[i];
        Doubles sum = hn::MulAdd(row[i], own, w[i]);
        for (Index j = i + 1; j < n_; ++j) {
          sum = hn::MulAdd(row[j], v[j], sum);
          w[j] = hn::MulAdd(row[j], own, w[j]);
        }
        w[i] = tau * sum;
        overlap = hn::MulAdd(w[i], own, overlap);
      }
      const Doubles shift = all(0.5) * tau * overlap;
      for (Index i = k + 1; i < n_; ++i) w[i] = hn::NegMulAdd(shift, v[i], w[i]);
      for (Index i = k + 1; i < n_; ++i) {
        Doubles* const row = matrix_ + i * n_;
        const Doubles own_v = v[i], own_w = w[i];
        for (Index j = i; j < n_; ++j)
          row[j] = hn::NegMulAdd(own_v, w[j], hn::NegMulAdd(own_w, v[j], row[j]));
      }
    }
  }

  /// T − x has as many negative pivots as T has eigenvalues below x, and all lie within ±n. A pivot
  /// of zero makes the next one −∞, which counts correctly.
  void bisect() {
    constexpr double kResolution = std::numeric_limits<double>::epsilon() / 4;
    for (Index k = 0; k < count_; ++k) values_[k] = all(0.0);
    const int halvings = std::ilogb(static_cast<double>(n_) / kResolution) + 1;
    for (int halving = 1; halving <= halvings; ++halving) {
      for (Index k = 0; k < count_; ++k) {
        pivots_[k] = all(1.0);
        below_[k] = all(0.0);
      }
      for (Index i = 0; i < n_; ++i) {
        const Doubles entry = diagonal(i);
        const Doubles squared = i > 0 ? couplings_[i - 1] * couplings_[i - 1] : all(0.0);
        for (Index k = 0; k < count_; ++k) {
          const Doubles pivot = (entry - values_[k]) - squared / pivots_[k];
          pivots_[k] = pivot;
          below_[k] = below_[k] + hn::IfThenElseZero(pivot < all(0.0), all(1.0));
        }
      }
      const Doubles step = all(std::ldexp(static_cast<double>(n_), -halving));
      for (Index k = 0; k < count_; ++k)
        values_[k] = values_[k] + hn::IfThenElse(below_[k] < all(n_ - k), step, hn::Neg(step));
    }
  }

  /// Eliminates T − λ from both ends. The two meet at the row r with the least
  /// |downward + upward − (Tᵣᵣ − λ)|, where the eigenvector is largest, and spreads out from there.
  void find_vector(Index k) {
    const Doubles value = values_[k];
    downward_[0] = nonzero(diagonal(0) - value);
    upward_[n_ - 1] = nonzero(diagonal(n_ - 1) - value);
    for (Index i = 1, j = n_ - 2; i < n_; ++i, --j) {
      downward_[i] =
          nonzero(diagonal(i) - value - couplings_[i - 1] * couplings_[i - 1] / downward_[i - 1]);
      upward_[j] = nonzero(diagonal(j) - value - couplings_[j] * couplings_[j] / upward_[j + 1]);
    }
    Doubles twist = all(0.0), least = all(HUGE_VAL);
    for (Index i = 0; i < n_; ++i) {
      const Doubles residual = hn::Abs(downward_[i] + upward_[i] - (diagonal(i) - value));
      twist = hn::IfThenElse(residual < least, all(i), twist);
      least = hn::Min(least, residual);
      vector_[i] = all(1.0);
    }
    for (Index i = 1, j = n_ - 2; i < n_; ++i, --j) {
      vector_[i] = hn::IfThenElse(
          twist < all(i), hn::Neg(couplings_[i - 1] / upward_[i]) * vector_[i - 1], vector_[i]);
      vector_[j] = hn::IfThenElse(
          all(j) < twist, hn::Neg(couplings_[j] / downward_[j]) * vector_[j + 1], vector_[j]);
    }
    Doubles squares = all(0.0);
    for (Index i = 0; i < n_; ++i) squares = hn::MulAdd(vector_[i], vector_[i], squares);
    const Doubles scale = all(1.0) / hn::Sqrt(squares);
    for (Index i = 0; i < n_; ++i) vector_[i] = vector_[i] * scale;
  }

  void undo_reflections() {
    for (Index k = n_ - 2; k >= 0; --k) {
      const Doubles* const v = matrix_ + k * n_;
      Doubles overlap = all(0.0);
      for (Index i = k + 1; i < n_; ++i) overlap = hn::MulAdd(v[i], vector_[i], overlap);
      overlap = overlap * taus_[k];
      for (Index i = k + 1; i < n_; ++i) vector_[i] = hn::NegMulAdd(overlap, v[i], vector_[i]);
    }
  }

  const Index n_;
  const Index count_;
  hwy::AlignedFreeUniquePtr<double[]> memory_;
  double magnitudes_[kLanes] = {};
  Doubles *matrix_, *couplings_, *taus_, *vector_;
  Doubles *downward_, *upward_;  ///< The pivots of the two eliminations.
  Doubles *values_, *pivots_, *below_;
};

void solve_in_lanes(ConstMatrixView stack, MatrixView values, MatrixView vectors) {
  const Index order = stack.cols, count = values.cols;
  LaneSolver solver(order, count);
  for (Index first = 0; first < values.rows; first += LaneSolver::kLanes) {
    const Index items = std::min(LaneSolver::kLanes, values.rows - first);
    solver.solve(stack.block(first * order, 0, items * order, order),
                 values.block(first, 0, items, count),
                 vectors.block(first * count, 0, items * count, order));
  }
}

}  // namespace gramscope::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gramscope::detail {

HWY_EXPORT(solve_in_lanes);

void small_eigh(ConstMatrixView stack, MatrixView values, MatrixView vectors) {
  HWY_DYNAMIC_DISPATCH(solve_in_lanes)(stack, values, vectors);
}

}  // namespace gramscope::detail
#endif
