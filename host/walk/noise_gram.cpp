#include "walk/noise_gram.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/eigenpairs.hpp"
#include "core/symmetric.hpp"
#include "walk/modes.hpp"

namespace gramscope::detail {
namespace {

/// By Marsaglia and Tsang's rejection from a cubed normal, with the normals of one column.
double draw_chi_square(Backend& host, double degrees, NoiseBlock column) {
  Matrix normals(kNormalsPerDraw, 1);
  const auto uniform = [&](Index row) {
    return std::erfc(normals(row, 0) / std::numbers::sqrt2) / 2;
  };
  // The method needs two degrees; for one, a square will do.
  const double shape = degrees / 2 - 1.0 / 3;
  for (;; column.first_row += kNormalsPerDraw) {
    host.noise(column, normals.view());
    const double z = normals(0, 0);
    if (degrees < 2) return z * z;
    const double x = z / std::sqrt(9 * shape);
    // 1 − v + ln v for v = (1 + x)³, without the cancellation that a huge shape would amplify.
    const double deficit = 3 * (std::log1p(x) - x) - x * x * (3 + x);
    if (x > -1 && std::log(uniform(2)) < z * z / 2 + shape * deficit) {
      return 2 * shape * std::pow(1 + x, 3);
    }
  }
}

/// Where the noise dies away, the first step is an offset that would drown the others in rounding.
/// This turns the Gram matrix of the pushes into that of the pushes which make xₜ − x₁, and adds
/// what ‖xₜ‖² has beyond ‖xₜ − x₁‖² to `squares`.
void remove_first_row(Backend& device, Recurrence recurrence, MatrixView pushes,
                      std::vector<double>& squares) {
  const std::vector<double> first = download_values(device, rows_of(pushes, 0, 1));
  Matrix update(3, pushes.rows);
  WalkState overlap;
  for (Index t = 0; t < pushes.rows; ++t) {
    const double share = t == 0 ? -1 : (t == 1 ? recurrence.momentum : 0) - recurrence.alpha;
    update(0, t) = update(2, t) = share;
    update(1, t) = first[t] + share * first[0] / 2;
    overlap = recurrence.step(overlap, first[t] + share * first[0]);
    squares[t] += 2 * overlap.position + first[0];
  }
  const Array rows = upload(device, update.view());
  device.gemm(1, rows_of(rows, 0, 2), Transpose::yes, rows_of(rows, 1, 2), Transpose::no, 1,
              pushes);
}

struct CheckedMoments {
  Matrix moments;
  double trace_error;
};

/// Checks the trace of a product against the noise's squares, with one wait for both. Tensor cores
/// truncate, which shrinks a sum of like signs, so the diagonal of float16 products is then
/// replaced by those squares. The other entries have mixed signs and are far smaller.
CheckedMoments correct_diagonal(Backend& backend, MatrixView gram, ConstMatrixView moments,
                                ElementType products) {
  const ConstMatrixView squares = rows_of(moments, 1, 1);
  auto [diagonal, on_host] = download_all(backend, diagonal_of(gram), moments);
  const auto total = [&](const double* first) { return std::reduce(first, first + gram.rows); };
  const double error =
      check_agreement("the trace of the noise's Gram matrix", total(diagonal.data()),
                      total(&on_host(1, 0)), trace_tolerance(products));
  if (products == ElementType::float16) {
    backend.axpby(1, view_of(squares.row<double>(0), gram.rows, 1, 1, squares.space), 0,
                  diagonal_of(gram));
  }
  return {std::move(on_host), error};
}

}  // namespace

/// The noise is white, so its smallest singular value is known to be near √d − √n. That bounds the
/// relative error of every eigenvalue, whatever filter follows.
double noise_error(const Walk& walk, ElementType products) {
  if (products == ElementType::float64) return 0;
  // The margin is for that value's own scatter.
  const double smallest = std::max(std::sqrt(walk.dims) - std::sqrt(walk.steps) - 1, 0.0);
  const double sums = 0x1p-24 * (256 + 32 * static_cast<double>(walk.dims) / (smallest * smallest));
  if (products == ElementType::float32) return sums;
  // Rounded operands average out. Tensor cores also truncate their sums.
  return products == ElementType::float16 ? 2e-3 / smallest + 5e-5 : 1.6e-2 / smallest + sums;
}

PanelCost NoiseReducer::cost(const Hardware& hardware, Index steps, ElementType products) {
  // Threads add up sums of their own after each call, so a call should last, but stay well under a
  // second.
  constexpr Index kOperationsOnAThread = 10'000'000'000;
  const Index panel_rows = noise_panel_rows(hardware.device, steps, products);
  return {.fixed_bytes = bytes_of(steps + 2, steps),
          .line_bytes = static_cast<double>(panel_rows * size_of(products)),
          .call_lines = kOperationsOnAThread * hardware.threads / steps / steps};
}

void NoiseReducer::reserve(Index width) {
  Backend& device = backends_.device;
  if (gram_.data == nullptr) {
    moments_ = Array::zeros(device, 2, walk_.steps);
    gram_ = Array::zeros(device, walk_.steps, walk_.steps);
  }
  panel_ = Array::panel(device, device.noise_panel_rows(walk_.steps, products_), width, products_);
}

bool NoiseReducer::add(Region region, ConstMatrixView /*panel*/) {
  backends_.device.add_noise_gram(noise_of(walk_).at(0, region.col), region.cols, panel_, gram_,
                                  moments_);
  return true;
}

std::vector<MatrixView> NoiseReducer::sums() {
  // Before it is saved or shared, since another device may go on with it.
  trace_error_ = std::max(
      trace_error_, correct_diagonal(backends_.device, gram_, moments_, coarsest_).trace_error);
  return {gram_, moments_};
}

NoiseGram NoiseReducer::finish() {
  auto [moments, trace_error] = correct_diagonal(backends_.device, gram_, moments_, coarsest_);
  // Another device may have taken another type, but only one that keeps the mode's bound.
  const double error =
      std::max(noise_error(walk_, products_),
               std::min(noise_error(walk_, coarsest_), 0.9 * promised_error(Precision::mixed)));
  return {std::move(gram_), std::move(moments), coarsest_, std::max(trace_error_, trace_error),
          error};
}

std::vector<NoiseGram> multiply_repeats(const Backends& backends, const Walk& walk, Index count,
                                        ElementType products) {
  Backend& device = backends.device;
  const Index n = walk.steps;
  const Array panel =
      Array::panel(device, count * device.noise_panel_rows(n, products), walk.dims, products);
  const Array grams = Array::zeros(device, count * n, n);
  const Array sums = Array::zeros(device, 2, count * n);
  device.add_noise_gram(noise_of(walk), walk.dims, panel, grams, sums);
  const Matrix moments = download(device, sums);
  std::vector<NoiseGram> repeats(count);
  for (Index item = 0; item < count; ++item) {
    NoiseGram& noise = repeats[item];
    noise = {Array(backends.host, n, n),
             download(backends.host, cols_of(moments.view(), item * n, n)), products};
    noise.error = noise_error(walk, products);
    device.copy(rows_of(grams, item * n, n), noise.lower);
    noise.trace_error =
        correct_diagonal(backends.host, noise.lower, noise.moments.view(), products).trace_error;
  }
  return repeats;
}

NoiseGram draw_wishart(const Backends& backends, const Walk& walk, Purpose purpose, Index repeat) {
  Backend& device = backends.device;
  const Index n = walk.steps;
  const NoiseBlock block{.seed = walk.seed, .purpose = purpose, .repeat = repeat};
  // Column 0 is the noise along (1, …, 1), where the drift and the start point. The others are
  // Bartlett's triangular factor of the remaining d − 1 dimensions.
  const Array factor(device, n, n + 1);
  device.noise(block, factor);
  std::vector<double> diagonal(n);
  for (Index row = 0; row < n; ++row) {
    device.zero(factor.block(row, row + 1, 1, n - row));
    const auto degrees = static_cast<double>(walk.dims - 1 - row);
    if (degrees > 0)
      diagonal[row] = std::sqrt(draw_chi_square(backends.host, degrees, block.twin().at(0, row)));
  }
  device.copy(view_of(diagonal.data(), n, 1),
              view_of(factor.values() + 1, n, 1, factor.stride + 1, factor.space));

  const Array moments = Array::zeros(device, 2, n);
  device.add_row_moments(factor, moments);
  NoiseGram noise{Array(device, n, n), download(device, moments)};
  device.product(factor, factor, {.lower = true}, noise.lower);
  noise.trace_error = correct_diagonal(device, noise.lower, moments, noise.products).trace_error;
  const std::vector<double> along = download_values(device, cols_of(factor, 0, 1));
  for (Index row = 0; row < n; ++row) {
    noise.moments(0, row) = along[row] * std::sqrt(static_cast<double>(walk.dims));
  }
  return noise;
}

WalkGram filter_noise(Backend& device, const Walk& walk, NoiseGram noise) {
  const Index n = walk.steps;
  const Recurrence recurrence = recurrence_of(walk);
  const Forcing forcing = forcing_of(walk);
  // Seen from the start, the pull on the start is one more drift.
  const double start = Modes(walk).start(recurrence);
  const double drift = walk.drift - walk.alpha * start;
  std::vector<double> gains(n), drift_terms(n), offsets(n);
  WalkState along;
  for (Index t = 0; t < n; ++t) {
    gains[t] = forcing.gain(t);
    const double noise_along = forcing.scale * gains[t] * noise.moments(0, t);
    drift_terms[t] = drift * (noise_along + drift / 2);
    along = recurrence.step(along, noise_along + drift);
    offsets[t] = start * (2 * along.position + start);
  }
  CentredGram gram{std::move(noise.lower), {{noise.error, 0}}, noise.trace_error};
  device.symmetrize(gram.matrix, upload(device, gains).values(),
                    upload(device, drift_terms).values());
  if (walk.decay > 0) remove_first_row(device, recurrence, gram.matrix, offsets);
  Array spare(device, n, n);
  filter_both_sides(device, recurrence, gram.matrix, spare);
  std::vector<double> squared_norms = download_values(device, diagonal_of(gram.matrix));
  for (Index t = 0; t < n; ++t) squared_norms[t] += offsets[t];
  centre(device, gram.matrix);
  return {std::move(gram), std::move(squared_norms)};
}

}  // namespace gramscope::detail
