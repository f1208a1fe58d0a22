// With Q = I − V T Vᵀ from the QR factors of a panel, Qᵀ A Q = A − V Wᵀ − W Vᵀ, where X = V T and
// W = A X − ½ V Xᵀ A X. That update waits for the next panel, so that one visit to each block both
// applies it and adds to the next A X. Zeros stand for rows that are finished, or beyond the
// matrix.
#include "cpu/band_reduction.hpp"

#include <omp.h>

#include <cmath>

#include "cpu/lapack.hpp"
#include "cpu/parallel.hpp"
#include "cpu/thin_product.hpp"

namespace gramscope::detail {
namespace {

constexpr Index kWidth = Band::kWidth;
/// Three panels, and a multiple of `kThinRows`.
constexpr Index kEdge = 96;
constexpr Index kStripEntries = kEdge * kWidth;

constexpr Index triangle(Index order) { return order * (order + 1) / 2; }

/// Each has a sum of its own, so a part should have a few blocks for each block of that.
Index parts_for(Index blocks, Index threads) { return std::clamp<Index>(blocks / 2, 1, threads); }

}  // namespace

class BandReduction::Reducer {
 public:
  Reducer(Backend& backend, ConstMatrixView symmetric, double scale)
      : backend_(backend),
        order_(symmetric.rows),
        blocks_(ceil_div(order_, kEdge)),
        rows_(blocks_ * kEdge),
        // Prefetching looks one block ahead.
        matrix_(backend, (triangle(blocks_) + 1) * kEdge, kEdge),
        left_(Array::zeros(backend, rows_, 2 * kWidth)),
        right_(Array::zeros(backend, 2 * (rows_ + kEdge), kWidth)),
        panel_(backend, rows_, kWidth),
        x_(backend, rows_ + kEdge, kWidth),
        sums_(backend, parts_for(blocks_, omp_get_max_threads()) * rows_ + kEdge, kWidth) {
    for_each_band(rows_, rows_, kEdge, [&](Index first, Index) {
      for (Index across = 0; across <= first / kEdge; ++across) {
        double* to = block(first / kEdge, across);
        const Index width = std::min(kEdge, order_ - across * kEdge);
        std::fill_n(to, kEdge * kEdge, 0.0);
        for (Index row = first; row < std::min(order_, first + kEdge); ++row, to += kEdge) {
          const double* from = symmetric.row<double>(row) + across * kEdge;
          for (Index col = 0; col < width; ++col) to[col] = scale * from[col];
        }
      }
    });
  }

  /// Brings these columns up to date, and writes them from their diagonal down, as rows of `out`.
  void take_panel(Index col, MatrixView out) {
    const Index top = col / kEdge * kEdge;
    for_each_band(rows_ - top, 4 * kWidth, kEdge, [&](Index at, Index) {
      const Index row = top + at;
      const double* from = block(row / kEdge, col / kEdge) + col % kEdge;
      double* to = panel_.row<double>(row);
      for (Index i = 0; i < kEdge; ++i) std::copy_n(from + i * kEdge, kWidth, to + i * kWidth);
      add_thin_product(kEdge, 2 * kWidth, {left_.row<double>(row), 2 * kWidth, 1},
                       right_.row<double>(2 * col), to, kWidth, to);
      for (Index j = 0; j < out.rows; ++j) {
        for (Index i = std::max(row, col); i < std::min(order_, row + kEdge); ++i) {
          out.row<double>(j)[i - col] = panel_.row<double>(i)[j];
        }
      }
    });
  }

  /// Applies the waiting update to what is left of the matrix, and makes this one wait.
  void reflect(const Reflection& reflection) {
    const Index top = reflection.first / kEdge * kEdge;
    for_each_band(rows_ - top, 4 * kWidth, kEdge, [&](Index at, Index) {
      const Index row = top + at;
      std::fill_n(panel_.row<double>(row), kStripEntries, 0.0);
      std::fill_n(x_.row<double>(row), kStripEntries, 0.0);
      for (Index j = 0; j < reflection.v.rows; ++j) {
        for (Index i = std::max(row, reflection.first); i < std::min(order_, row + kEdge); ++i) {
          panel_.row<double>(i)[j] = reflection.v.row<double>(j)[i - reflection.first];
        }
      }
      add_v_times(row, reflection.t.data(), x_.row<double>(row));
    });
    pass_over_blocks(top / kEdge);
    std::fill(sums_.row<double>(top), sums_.row<double>(reflection.first), 0.0);
    Matrix half(kWidth, kWidth);
    backend_.gemm(-0.5, rows_of(x_, top, rows_ - top), Transpose::yes,
                  rows_of(sums_, top, rows_ - top), Transpose::no, 0, half.view());
    for_each_band(rows_ - top, 4 * kWidth, kEdge, [&](Index at, Index) {
      add_v_times(top + at, half.data(), sums_.row<double>(top + at));
      for (Index row = top + at; row < top + at + kEdge; ++row) store_update(row);
    });
  }

 private:
  double* block(Index down, Index across) const {
    return matrix_.row<double>((triangle(down) + across) * kEdge);
  }

  void add_v_times(Index row, const double* square, double* out) const {
    add_thin_product(kEdge, kWidth, {panel_.row<double>(row), kWidth, 1}, square, out, kWidth, out);
  }

  /// Left is (V, W), and right is −(W, V)ᵀ in strips of a panel's width.
  void store_update(Index row) {
    const double* v = panel_.row<double>(row);
    const double* w = sums_.row<double>(row);
    std::copy_n(w, kWidth, std::copy_n(v, kWidth, left_.row<double>(row)));
    double* column = right_.row<double>(2 * (row / kWidth * kWidth)) + row % kWidth;
    for (Index k = 0; k < kWidth; ++k) {
      column[k * kWidth] = -w[k];
      column[(kWidth + k) * kWidth] = -v[k];
    }
  }

  /// Each product fetches a share of what the next block needs.
  void visit_block(Index down, Index across, const double* next, double* sums) const {
    double* entries = block(down, across);
    for (Index col = 0; col < kEdge; col += kWidth) {
      add_thin_product(kEdge, 2 * kWidth, {left_.row<double>(down * kEdge), 2 * kWidth, 1},
                       right_.row<double>(2 * (across * kEdge + col)), entries + col, kEdge,
                       next + col * kEdge);
    }
    add_thin_product(kEdge, kEdge, {entries, kEdge, 1}, x_.row<double>(across * kEdge),
                     sums + down * kStripEntries, kWidth, sums + across * kStripEntries);
    if (down == across) return;
    add_thin_product(kEdge, kEdge, {entries, 1, kEdge}, x_.row<double>(down * kEdge),
                     sums + across * kStripEntries, kWidth,
                     right_.row<double>(2 * (across + 1) * kEdge));
  }

  /// Leaves A X in the first rows of `sums_`.
  void pass_over_blocks(Index first) {
    const Index count = triangle(blocks_ - first);
    const Index parts =
        std::min(parts_for(blocks_ - first, omp_get_max_threads()), sums_.rows / rows_);
#pragma omp parallel if (parts > 1)
    {
#pragma omp for
      for (Index part = 0; part < parts; ++part) {
        double* sums = sums_.row<double>(part * rows_);
        std::fill(sums + first * kStripEntries, sums + blocks_ * kStripEntries, 0.0);
        Index number = 0;
        for (Index down = first; down < blocks_; ++down) {
          for (Index across = first; across <= down; ++across) {
            if (number++ * parts / count != part) continue;
            const bool wraps = across == down && down + 1 < blocks_;
            visit_block(down, across, wraps ? block(down + 1, first) : block(down, across + 1),
                        sums);
          }
        }
      }
#pragma omp for
      for (Index down = first; down < blocks_; ++down) {
        double* total = sums_.row<double>(down * kEdge);
        for (Index part = 1; part < parts; ++part) {
          const double* more = total + part * rows_ * kWidth;
          for (Index at = 0; at < kStripEntries; ++at) total[at] += more[at];
        }
      }
    }
  }

  Backend& backend_;
  Index order_;
  Index blocks_;
  Index rows_;    ///< The order, rounded up to whole blocks.
  Array matrix_;  ///< The blocks of the lower triangle, each contiguous. Diagonal ones are full.
  Array left_;    ///< The waiting update is left · right.
  Array right_;
  Array panel_;  ///< The columns in hand, and then V.
  Array x_;
  Array sums_;  ///< A X from each part, and then W.
};

BandReduction::BandReduction(Backend& backend, ConstMatrixView symmetric, double scale,
                             const ProgressCallback& poll)
    : backend_(backend),
      band_(symmetric.rows),
      reflectors_(backend, triangle(ceil_div(symmetric.rows, kWidth)) * kWidth, kWidth) {
  const Index order = symmetric.rows;
  Reducer reducer(backend, symmetric, scale);
  double* unused = reflectors_.values();
  for (Index col = 0; col < order; col += kWidth) {
    poll(1 - std::pow(1 - static_cast<double>(col) / static_cast<double>(order), 3));
    const Index height = order - col;
    const MatrixView panel = view_of(unused, std::min(kWidth, height), height);
    unused += panel.rows * height;
    reducer.take_panel(col, panel);
    const Index below = std::max<Index>(height - kWidth, 0);
    const Index count = std::min(below, kWidth);
    Matrix t(kWidth, kWidth);
    if (count > 0) {
      const SerialIf narrow(below <= 8192);
      Matrix work(kWidth, kWidth);
      int info = 0;
      LAPACK_dgeqrt(LapackSize(below), LapackSize(kWidth), LapackSize(count),
                    panel.row<double>(0) + kWidth, LapackSize(height), t.data(), LapackSize(kWidth),
                    work.data(), &info);
      check_lapack("dgeqrt", info);
    }
    for (Index j = 0; j < panel.rows; ++j) {
      std::copy_n(panel.row<double>(j) + j, std::min(kWidth + 1, height - j),
                  &band_(col + j, col + j));
    }
    if (count == 0) break;
    Reflection& reflection = reflections_.emplace_back(
        Reflection{col + kWidth, panel.block(0, kWidth, count, below), Matrix(kWidth, kWidth)});
    for (Index j = 0; j < count; ++j) {
      *std::fill_n(reflection.v.row<double>(j), j, 0.0) = 1;
      for (Index i = 0; i <= j; ++i) reflection.t(i, j) = t(j, i);
    }
    reducer.reflect(reflection);
  }
}

void BandReduction::undo(MatrixView vectors) const {
  Matrix along(vectors.rows, kWidth);
  Matrix weights(vectors.rows, kWidth);
  for (auto at = reflections_.rbegin(); at != reflections_.rend(); ++at) {
    const Index count = at->v.rows;
    const MatrixView tail = cols_of(vectors, at->first, at->v.cols);
    backend_.gemm(1, tail, Transpose::no, at->v, Transpose::yes, 0,
                  cols_of(along.view(), 0, count));
    backend_.gemm(1, along.view(), Transpose::no, at->t.view(), Transpose::yes, 0, weights.view());
    backend_.gemm(-1, cols_of(weights.view(), 0, count), Transpose::no, at->v, Transpose::no, 1,
                  tail);
  }
}

SolverWorkspace BandReduction::workspace(int threads) {
  // It holds (n + padding) · (n + padding + strips) doubles, of which n² count as the copy.
  constexpr double kPadding = 2 * kEdge;
  const auto strips = static_cast<double>(Band::kColumn + kWidth * (7 + threads));
  return {.constant = 8 * kPadding * (kPadding + strips), .per_row = 8 * (2 * kPadding + strips)};
}

}  // namespace gramscope::detail
