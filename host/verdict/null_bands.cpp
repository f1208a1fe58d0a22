// The leading eigenpairs of the trajectories that flipped steps would make.
//
// On average over the flips the steps are orthogonal, and the leading eigenvectors of that average
// nearly contain those of each flip. So each flip costs one thin product and a tiny eigenproblem in
// that basis (Rayleigh–Ritz), and not an eigenproblem of its own.
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/statistics.hpp"
#include "verdict/sign_flip.hpp"

namespace gramscope::detail {
namespace {

/// For each vector over the rows, its sum over the rows that each step moves.
Matrix tail_sums(const Matrix& vectors, const Increments& increments) {
  Matrix tails(vectors.rows(), increments.count());
  for (Index k = 0; k < vectors.rows(); ++k) {
    double sum = 0;
    for (Index step = increments.count(), row = vectors.cols(); step-- > 0;) {
      while (row > increments.rows[step + 1]) sum += vectors(k, --row);
      tails(k, step) = sum;
    }
  }
  return tails;
}

/// Makes the rows orthonormal and orthogonal to the constant, earlier ones first.
void orthonormalize(Matrix& vectors) {
  const Index n = vectors.cols();
  const std::vector<double> constant(n, 1 / std::sqrt(static_cast<double>(n)));
  for (Index k = 0; k < vectors.rows(); ++k) {
    double* vector = &vectors(k, 0);
    for (Index pass = 0; pass < 2 * (k + 1); ++pass) {
      const double* other = pass % (k + 1) == k ? constant.data() : &vectors(pass % (k + 1), 0);
      const double overlap = std::transform_reduce(vector, vector + n, other, 0.0);
      for (Index t = 0; t < n; ++t) vector[t] -= overlap * other[t];
    }
    const double length = std::sqrt(std::transform_reduce(vector, vector + n, vector, 0.0));
    for (Index t = 0; t < n && length > 0; ++t) vector[t] /= length;
  }
}

/// By subspace iteration from cosines. `weights` are the squared steps.
Matrix average_basis(const Increments& increments, const std::vector<double>& weights, Index rows,
                     Index size) {
  Matrix basis(size, rows);
  for (Index k = 0; k < size; ++k) {
    for (Index t = 0; t < rows; ++t) {
      basis(k, t) = std::cos(std::numbers::pi * static_cast<double>((k + 1) * (2 * t + 1)) /
                             static_cast<double>(2 * rows));
    }
  }
  for (int iteration = 0; iteration < 10; ++iteration) {
    const Matrix tails = tail_sums(basis, increments);
    for (Index k = 0; k < size; ++k) {
      double position = 0;
      for (Index t = 0, step = 0; t < rows; ++t) {
        if (step < increments.count() && t == increments.rows[step + 1]) {
          position += weights[step] * tails(k, step);
          ++step;
        }
        basis(k, t) = position;
      }
    }
    orthonormalize(basis);
  }
  return basis;
}

}  // namespace

void add_null_bands(Backend& host, StopToken& stop, const Increments& increments, Index rows,
                    Index components, std::uint64_t seed, RandomWalkTest& test) {
  constexpr Index kMostComponents = 20;
  const Index steps = increments.count();
  const Index count = std::min({components, kMostComponents, steps});
  const Index size = std::min(2 * count + 16, steps);
  const Index flips = 40 * std::clamp<Index>(4'000'000 / (steps * steps), 1, 5) - 1;

  // Scaled to order 1 and as cosines, float32 holds everything, and multiplies twice as fast.
  double scale = 0;
  for (Index i = 0; i < steps; ++i) scale = std::max(scale, increments.gram(i, i));
  std::vector<double> weights(steps);
  std::vector<double> lengths(steps);
  for (Index i = 0; i < steps; ++i)
    lengths[i] = std::sqrt(weights[i] = increments.gram(i, i) / scale);
  const Array cosines = Array::panel(host, steps, steps, ElementType::float32);
  for (Index i = 0; i < steps; ++i) {
    for (Index j = 0; j < steps; ++j) {
      cosines.row<float>(i)[j] =
          static_cast<float>(increments.gram(i, j) / scale / (lengths[i] * lengths[j]));
    }
  }
  const Matrix basis = average_basis(increments, weights, rows, size);
  const Matrix tails = tail_sums(basis, increments);
  const Matrix signs = random_signs(flips + 1, steps, seed);

  std::vector<std::vector<double>> eigenvalues(count), contents(count);
  const Array narrow = Array::panel(host, size, steps, ElementType::float32);
  Matrix flipped(size, steps), images(size, steps), projected(size, size), ritz(count, size),
      vectors(rows, count);
  for (Index flip = 1; flip <= flips; ++flip) {
    stop.check();
    for (Index k = 0; k < size; ++k) {
      for (Index i = 0; i < steps; ++i) flipped(k, i) = tails(k, i) * lengths[i] * signs(flip, i);
    }
    host.axpby(1, flipped.view(), 0, narrow);
    host.product(narrow, cosines, {}, images.view());
    host.product(images.view(), flipped.view(), {}, projected.view());
    host.symmetrize(projected.view(), nullptr, nullptr);
    const std::vector<double> values = host.eigh(projected.view(), ritz.view(), [](double) {});
    host.gemm(1, basis.view(), Transpose::yes, ritz.view(), Transpose::yes, 0, vectors.view());
    const std::vector<double> overlaps = cosine_contents(vectors);
    for (Index k = 0; k < count; ++k) {
      eigenvalues[k].push_back(std::max(0.0, values[k]) * scale);
      contents[k].push_back(overlaps[k]);
    }
  }
  test.eigenvalues = band_of(std::move(eigenvalues));
  test.cosine_content = band_of(std::move(contents));
}

}  // namespace gramscope::detail
