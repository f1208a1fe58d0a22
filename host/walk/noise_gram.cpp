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
  const Index n = pushes.cols;
  const Index count = pushes.rows / n;
  const Matrix firsts =
      download(device, view_of(pushes.row<double>(0), count, n, n * pushes.stride, pushes.space));
  Matrix update(pushes.rows, 3);
  for (Index item = 0; item < count; ++item) {
    const double* first = &firsts(item, 0);
    WalkState overlap;
    for (Index t = 0, row = item * n; t < n; ++t, ++row) {
      const double share = t == 0 ? -1 : (t == 1 ? recurrence.momentum : 0) - recurrence.alpha;
      update(row, 0) = update(row, 2) = share;
      update(row, 1) = first[t] + share * first[0] / 2;
      overlap = recurrence.step(overlap, first[t] + share * first[0]);
      squares[row] += 2 * overlap.position + first[0];
    }
  }
  const Array columns = upload(device, update.view());
  device.product(cols_of(columns, 0, 2), cols_of(columns, 1, 2),
                 {.accumulate = true, .batch = count}, pushes);
}

/// Turns the noise's Gram matrices into those of the positions, as seen from some point. Returns
/// what each position's squared norm has beyond their diagonal.
std::vector<double> apply_process(Backend& device, const Walk& walk, NoiseGram& noise) {
  const Index n = walk.steps;
  const Index rows = noise.lower.rows;
  const Recurrence recurrence = recurrence_of(walk);
  const Forcing forcing = forcing_of(walk);
  // Seen from the start, the pull on the start is one more drift.
  const double start = Modes(walk).start(recurrence);
  const double drift = walk.drift - walk.alpha * start;
  std::vector<double> gains(rows), drift_terms(rows), offsets(rows);
  for (Index top = 0; top < rows; top += n) {
    WalkState along;
    for (Index t = 0, row = top; t < n; ++t, ++row) {
      gains[row] = top == 0 ? forcing.gain(t) : gains[t];
      const double noise_along = forcing.scale * gains[row] * noise.moments(0, row);
      drift_terms[row] = drift * (noise_along + drift / 2);
      along = recurrence.step(along, noise_along + drift);
      offsets[row] = start * (2 * along.position + start);
    }
  }
  device.symmetrize(noise.lower, upload(device, gains).values(),
                    upload(device, drift_terms).values());
  if (walk.decay > 0) remove_first_row(device, recurrence, noise.lower, offsets);
  Array spare(device, rows, n);
  filter_both_sides(device, recurrence, noise.lower, spare);
  return offsets;
}

CentredGram centred_gram_of(Backend& device, NoiseGram filtered) {
  centre(device, filtered.lower);
  return {std::move(filtered.lower), {{filtered.error, 0}}, filtered.trace_error};
}

struct CheckedMoments {
  Matrix moments;
  double trace_error;
};

/// Checks the trace of a product against the noise's squares, with one wait for both. Tensor cores
/// truncate, which shrinks a sum of like signs, so the diagonal of float16 products is then
/// replaced by those squares. The other entries have mixed signs and are far smaller.
CheckedMoments correct_diagonal(Backend& backend, MatrixView gram, MatrixView moments,
                                ElementType products) {
  auto [diagonal, on_host] = download_all(backend, diagonals_of(backend, gram), moments);
  const auto total = [&](const double* first) { return std::reduce(first, first + gram.cols); };
  double error = 0;
  for (Index top = 0; top < gram.rows; top += gram.cols) {
    error = std::max(
        error, check_agreement("the trace of the noise's Gram matrix", total(&diagonal(top, 0)),
                               total(&on_host(1, top)), trace_tolerance(products)));
  }
  if (products == ElementType::float16)
    backend.copy_diagonals(reshaped(rows_of(moments, 1, 1), 1), gram);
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

NoiseGram multiply_repeats(Backend& device, const Walk& walk, Index count, ElementType products) {
  const Index n = walk.steps;
  const Array panel =
      Array::panel(device, count * device.noise_panel_rows(n, products), walk.dims, products);
  Array grams = Array::zeros(device, count * n, n);
  const Array sums = Array::zeros(device, 2, count * n);
  device.add_noise_gram(noise_of(walk), walk.dims, panel, grams, sums);
  auto [moments, trace_error] = correct_diagonal(device, grams, sums, products);
  return {std::move(grams), std::move(moments), products, trace_error, noise_error(walk, products)};
}

NoiseGram draw_wishart(const Backends& backends, const Walk& walk, Purpose purpose, Index repeat,
                       Index count) {
  Backend& device = backends.device;
  const Index n = walk.steps;
  // Column 0 is the noise along (1, …, 1), where the drift and the start point. The others are
  // Bartlett's triangular factor of the remaining d − 1 dimensions.
  const Array factors(device, count * n, n + 1);
  Matrix diagonals(count * n, 1);
  for (Index item = 0; item < count; ++item) {
    const NoiseBlock block{.seed = walk.seed, .purpose = purpose, .repeat = repeat + item};
    device.noise(block, rows_of(factors, item * n, n));
    for (Index row = 0; row < std::min(n, walk.dims - 1); ++row) {
      const auto degrees = static_cast<double>(walk.dims - 1 - row);
      diagonals(item * n + row, 0) =
          std::sqrt(draw_chi_square(backends.host, degrees, block.twin().at(0, row)));
    }
  }
  const MatrixView row_for_each = reshaped(factors, n * (n + 1));
  for (Index row = 0; row + 1 < n; ++row)
    device.zero(cols_of(row_for_each, row * (n + 1) + row + 2, n - 1 - row));
  device.copy_diagonals(upload(device, diagonals.view()), cols_of(factors, 1, n));

  const Array sums = Array::zeros(device, 2, count * n);
  device.add_row_moments(factors, sums);
  // The sum of a row of the noise is √d times its part along (1, …, 1).
  device.axpby(std::sqrt(static_cast<double>(walk.dims)), cols_of(factors, 0, 1), 0,
               reshaped(rows_of(sums, 0, 1), 1));
  Array grams(device, count * n, n);
  device.product(factors, factors, {.lower = true, .batch = count}, grams);
  auto [moments, trace_error] = correct_diagonal(device, grams, sums, ElementType::float64);
  return {std::move(grams), std::move(moments), ElementType::float64, trace_error};
}

WalkGram filter_noise(Backend& device, const Walk& walk, NoiseGram noise) {
  std::vector<double> squared_norms = apply_process(device, walk, noise);
  const Matrix diagonal = download(device, diagonals_of(device, noise.lower));
  for (Index t = 0; t < walk.steps; ++t) squared_norms[t] += diagonal(t, 0);
  return {centred_gram_of(device, std::move(noise)), std::move(squared_norms)};
}

CentredGram filter_repeats(Backend& device, const Walk& walk, NoiseGram noise) {
  apply_process(device, walk, noise);
  return centred_gram_of(device, std::move(noise));
}

}  // namespace gramscope::detail
