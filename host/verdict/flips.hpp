// Many flips of the steps' signs at once, as matrix products.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "backend/array.hpp"
#include "core/progress.hpp"

namespace gramscope::detail {

inline constexpr Index kMostFlips = 2000;
inline constexpr Index kFewestFlips = 200;

/// As many flips of `order` signs as `effort` multiplications buy, within those limits.
constexpr Index flips_for(Index effort, Index order) {
  return std::clamp(effort / (order * order), kFewestFlips, kMostFlips);
}

/// One sequence of random ±1 in float32, of which each test takes the beginning.
class RandomSigns {
 public:
  /// For patterns of up to `longest` signs.
  RandomSigns(Backend& backend, Index longest, std::uint64_t seed);

  /// A pattern in each row. The first is the observed one, all +1.
  ConstMatrixView patterns(Index flips, Index length);

  /// Enough for an effort of 4e9, whose flips take at most √(4e9 · `kMostFlips`) signs.
  static constexpr Index capacity(Index longest) {
    return longest +
           std::min(kMostFlips * longest, std::max<Index>(3'000'000, kFewestFlips * longest));
  }

 private:
  Backend& backend_;
  std::mt19937_64 random_;
  Index ones_;  ///< So many +1 come before the random signs.
  Index filled_;
  Array signs_;
};

/// The entries (i, j) with shortest ≤ i − j ≤ longest.
struct Lags {
  Index shortest;
  Index longest;
};

/// A square matrix that is zero outside some lags. Products leave out most of the zeros.
class LowerBand {
 public:
  /// Uninitialised, for the caller to fill.
  LowerBand(Backend& backend, Index order, Lags lags, ElementType type);
  /// Those lags of `square`.
  LowerBand(Backend& backend, ConstMatrixView square, Lags lags, ElementType type);

  MatrixView view() const { return matrix_; }
  /// out = vectors · bandᵀ, for vectors of the band's type.
  void multiply(ConstMatrixView vectors, MatrixView out) const;
  /// sᵀ · band · s for each row s of float32 signs. Waits.
  std::vector<double> quadratic_forms(ConstMatrixView signs, StopToken& stop) const;

 private:
  /// Some rows of the band, and the columns in which they are not all zero.
  struct Block {
    Index row, height, col, width;
  };
  void multiply(ConstMatrixView vectors, const Block& block, MatrixView out) const;

  Backend& backend_;
  Array matrix_;
  std::vector<Block> blocks_;
};

/// How to take quadratic forms of signs. Few signs give equal forms by symmetry, and few enough
/// patterns for each to count. With more, float32 is exact enough to rank them, and twice as fast.
struct FormPrecision {
  explicit constexpr FormPrecision(Index order)
      : type(order <= 64 ? ElementType::float64 : ElementType::float32),
        tie(type == ElementType::float64 ? 1e-12 : 1e-5) {}

  ElementType type;
  double tie;  ///< Forms that differ by this share count as equal.
};

/// What a batch of flips may take beside the matrices: as much as this many rows of float64.
constexpr Index flip_scratch_rows(Index steps) { return std::max<Index>(1024, steps / 2); }

}  // namespace gramscope::detail
