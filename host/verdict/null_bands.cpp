// The leading eigenpairs of the trajectories that flipped steps would make.
//
// On average over the flips the steps are orthogonal, and the leading eigenvectors of that average
// nearly contain those of each flip. So each flip costs one thin product and a tiny eigenproblem in
// that basis (Rayleigh–Ritz), and not an eigenproblem of its own.
#include <cmath>
#include <numbers>

#include "core/statistics.hpp"
#include "cpu/small_eigh.hpp"
#include "verdict/sign_flip.hpp"

namespace gramscope::detail {
namespace {

/// Column k = 0..size is cos(πk(t + ½)/n) over the n rows t.
Matrix cosine_waves(Index rows, Index size) {
  std::vector<double> period(4 * rows);
  for (Index at = 0; at < 4 * rows; ++at)
    period[at] =
        std::cos(std::numbers::pi * static_cast<double>(at) / static_cast<double>(2 * rows));
  Matrix waves(rows, size + 1);
  for (Index t = 0; t < rows; ++t) {
    for (Index k = 0; k <= size; ++k) waves(t, k) = period[k * (2 * t + 1) % (4 * rows)];
  }
  return waves;
}

/// A pass of Cholesky QR on the columns, earlier ones first. `spare` has their shape.
void orthonormalize(Backend& backend, Array& columns, Array& spare) {
  const Array weights(backend, columns.cols, columns.cols);
  backend.gemm(1, columns, Transpose::yes, columns, Transpose::no, 0, weights);
  backend.inverse_cholesky(weights);
  backend.gemm(1, columns, Transpose::no, weights, Transpose::yes, 0, spare);
  std::swap(columns, spare);
}

struct AverageBasis {
  Matrix columns;        ///< Orthonormal, and orthogonal to the constant.
  Matrix wave_overlaps;  ///< Row k − 1 holds the products of the columns with wave k.
};

/// By subspace iteration from cosines. The average Gram matrix is L W Lᵀ, centred, where L sums
/// down the rows and the diagonal W holds the squared step into each row.
AverageBasis average_basis(Backend& backend, const std::vector<double>& squared_steps, Index size) {
  constexpr int kIterations = 10;
  const Index rows = std::ssize(squared_steps);
  // Column 0 stays the constant, so that orthonormalising centres the others.
  const auto varying = [&](MatrixView all) { return cols_of(all, 1, size); };
  const Array waves = upload(backend, cosine_waves(rows, size).view());
  Array basis = upload(backend, waves), next = upload(backend, waves);
  const Array weights(backend, rows, size);
  backend.gemm(1, upload(backend, squared_steps), Transpose::yes,
               upload(backend, std::vector<double>(size, 1)), Transpose::no, 0, weights);
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    // A centred vector's sum from a row on, which Lᵀ takes, is minus its sum before that row.
    backend.scan({}, varying(basis));
    backend.zero(next.block(0, 1, 1, size));
    backend.axpby(-1, basis.block(0, 1, rows - 1, size), 0, next.block(1, 1, rows - 1, size));
    backend.hadamard(weights, varying(next));
    backend.scan({}, varying(next));
    std::swap(basis, next);
    for (int pass = 0; pass < 2; ++pass) orthonormalize(backend, basis, next);
  }
  // Steps of very different lengths make nearly dependent columns, which need one pass more.
  orthonormalize(backend, basis, next);
  const Array overlaps(backend, size, size);
  backend.gemm(1, varying(waves), Transpose::yes, varying(basis), Transpose::no, 0, overlaps);
  auto [columns, wave_overlaps] = download_all(backend, varying(basis), overlaps);
  return {std::move(columns), std::move(wave_overlaps)};
}

/// Row k holds for each step its length, in units of √scale, times the sum of column k of the basis
/// over the rows that the step moves.
Matrix step_loadings(const Matrix& basis, const StepCosines& cosines, double scale) {
  Matrix loadings(basis.cols(), cosines.count());
  std::vector<double> tails(basis.cols());
  for (Index step = cosines.count(), row = basis.rows(); step-- > 0;) {
    while (row > cosines.row(step + 1)) {
      --row;
      for (Index k = 0; k < basis.cols(); ++k) tails[k] += basis(row, k);
    }
    const double length = std::sqrt(cosines.squared_length(step) / scale);
    for (Index k = 0; k < basis.cols(); ++k) loadings(k, step) = tails[k] * length;
  }
  return loadings;
}

/// A stack with the Gram matrix of each flipped trajectory, in the basis. That is F C Fᵀ, for the
/// cosines C and the loadings F with the flip's signs. As C = I + L + Lᵀ for its lower triangle L,
/// only F Lᵀ Fᵀ has to be multiplied for each flip, which is half the work.
Matrix flipped_grams(const StepCosines& cosines, ConstMatrixView signs, const Matrix& loadings,
                     StopToken& stop) {
  Backend& backend = cosines.backend();
  const Index size = loadings.rows(), steps = cosines.count();
  // A flip takes two float64 matrices of the loadings' shape, one of float32, and its result.
  const Index batch = std::min(signs.rows, flip_scratch_rows(steps) / (3 * size));
  // Scaled to order 1 and as cosines, float32 holds everything, and multiplies twice as fast.
  const LowerBand lower(backend, cosines.block(0, steps), {1, steps - 1}, ElementType::float32);
  const Array placed = upload(backend, loadings.view());
  const Array narrow = Array::panel(backend, batch * size, steps, ElementType::float32);
  const Array wide = Array::panel(backend, batch * size, steps, ElementType::float64);
  const Array images = Array::panel(backend, batch * size, steps, ElementType::float64);
  const Array halves(backend, batch * size, size);
  Matrix grams(signs.rows * size, size);
  for (Index first = 0; first < signs.rows; first += batch) {
    stop.check();
    const ConstMatrixView some = rows_of(signs, first, std::min(batch, signs.rows - first));
    const auto used = [&](MatrixView stack) { return rows_of(stack, 0, some.rows * size); };
    backend.khatri_rao(some, placed, used(narrow));
    lower.multiply(used(narrow), used(images));
    backend.khatri_rao(some, placed, used(wide));
    backend.product(used(images), used(wide), {.batch = some.rows}, used(halves));
    backend.copy(used(halves), rows_of(grams.view(), first * size, some.rows * size));
  }
  backend.product(placed, placed, {}, rows_of(halves, 0, size));
  const Matrix unflipped = download(backend, rows_of(halves, 0, size));
  for (Index top = 0; top < grams.rows(); top += size) {
    for (Index k = 0; k < size; ++k) {
      for (Index l = 0; l <= k; ++l)
        grams(top + l, k) = grams(top + k, l) += grams(top + l, k) + unflipped(k, l);
    }
  }
  return grams;
}

}  // namespace

void add_null_bands(const StepCosines& cosines, RandomSigns& signs, StopToken& stop, Index rows,
                    Index components, RandomWalkTest& test) {
  constexpr Index kMostComponents = 20;
  const Index steps = cosines.count();
  const Index count = std::min({components, kMostComponents, steps});
  const Index size = std::min(2 * count + 16, steps);
  const Index flips = 40 * std::clamp<Index>(4'000'000 / (steps * steps), 1, 5) - 1;

  double scale = 0;
  for (Index i = 0; i < steps; ++i) scale = std::max(scale, cosines.squared_length(i));
  std::vector<double> squared_steps(rows);
  for (Index i = 0; i < steps; ++i)
    squared_steps[cosines.row(i + 1)] = cosines.squared_length(i) / scale;
  const AverageBasis basis = average_basis(cosines.backend(), squared_steps, size);
  const Matrix grams = flipped_grams(cosines, rows_of(signs.patterns(flips + 1, steps), 1, flips),
                                     step_loadings(basis.columns, cosines, scale), stop);
  Matrix values(flips, count), ritz(flips * count, size);
  small_eigh(grams.view(), values.view(), ritz.view());

  std::vector<std::vector<double>> eigenvalues(count), contents(count);
  for (Index flip = 0; flip < flips; ++flip) {
    for (Index k = 0; k < count; ++k) {
      const double overlap = dot(std::span(&basis.wave_overlaps(k, 0), size),
                                 std::span(&ritz(flip * count + k, 0), size));
      eigenvalues[k].push_back(std::max(0.0, values(flip, k)) * scale);
      // A wave has the squared length n/2.
      contents[k].push_back(std::min(1.0, overlap * overlap * 2 / static_cast<double>(rows)));
    }
  }
  test.eigenvalues = band_of(std::move(eigenvalues));
  test.cosine_content = band_of(std::move(contents));
}

}  // namespace gramscope::detail
