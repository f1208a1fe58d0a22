// Passes over blocks of more rows than columns. Each thread takes bands of rows that stay in its
// cache.
#include "cpu/backend.hpp"
#include "cpu/dot_tile.hpp"
#include "cpu/parallel.hpp"
#include "math/score_sums.hpp"

namespace gramscope::detail {
namespace {

template <class T>
void centre_band(ConstMatrixView band, const double* means, MatrixView out) {
  for (Index row = 0; row < band.rows; ++row) {
    const T* from = band.row<T>(row);
    double* to = out.row<double>(row);
#pragma omp simd
    for (Index col = 0; col < band.cols; ++col) to[col] = from[col] - means[col];
  }
}

template <class T>
void centre_and_transpose_band(ConstMatrixView band, const double* means, MatrixView out) {
  const T* from = band.row<T>(0);
  for (Index col = 0; col < band.cols; ++col) {
    const double mean = means[col];
    double* to = out.row<double>(col);
    for (Index row = 0; row < band.rows; ++row) to[row] = from[row * band.stride + col] - mean;
  }
}

}  // namespace

void CpuBackend::centre_and_transpose(ConstMatrixView panel, const double* means, MatrixView out) {
  // One cache line of each row is in use at a time.
  constexpr Index kBand = 64;
  with_wide_type(panel.type, [&]<class T>(T) {
    for_each_band(panel.rows, panel.cols, kBand, [&](Index row, Index height) {
      centre_and_transpose_band<T>(rows_of(panel, row, height), means, cols_of(out, row, height));
    });
  });
}

void CpuBackend::project_rows(ConstMatrixView panel, const double* means,
                              ConstMatrixView directions, MatrixView scores,
                              double* plane_distances) {
  // A whole number of the product's tiles.
  constexpr Index kBand = 24;
  const Array scratch = Array::panel(*this, kBand * omp_get_max_threads(), panel.cols, scores.type);
  // The caller may itself be one thread of a team, and small work starts no new one.
  const int callers_level = omp_get_level();
  zero(scores);
  with_wide_type(panel.type, [&]<class T>(T) {
    for_each_band(panel.rows, panel.cols, kBand, [&](Index first, Index height) {
      const int thread = omp_get_level() > callers_level ? omp_get_thread_num() : 0;
      const MatrixView centred = rows_of(scratch, kBand * thread, height);
      centre_band<T>(rows_of(panel, first, height), means, centred);
      add_dot_products(centred, directions, false, rows_of(scores, first, height));
      std::array<double, 2 * kBand> moments{};
      add_moments_of_rows(centred, view_of(moments.data(), 2, kBand));
      for (Index row = 0; row < height; ++row) {
        const double* own = scores.row<double>(first + row);
        plane_distances[first + row] =
            plane_distance(moments[kBand + row], own[0], scores.cols > 1 ? own[1] : 0);
      }
    });
  });
}

void CpuBackend::score_sums(ConstMatrixView scores, Index length, MatrixView sums) {
  const ScoreSegments sum_segment{scores.row<double>(0), scores.rows, scores.stride, length,
                                  sums.row<double>(0),   sums.stride};
  for_each_band(scores.rows, scores.cols, length, [&](Index row, Index /*height*/) {
    for (Index k = 0; k < scores.cols; ++k) sum_segment(row / length, k);
  });
}

}  // namespace gramscope::detail
