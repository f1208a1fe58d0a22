#include "pca/gram.hpp"

#include <cmath>
#include <functional>
#include <numbers>

#include "core/eigenpairs.hpp"
#include "core/symmetric.hpp"

namespace gramscope::detail {

double filter_gain(Recurrence recurrence, Index k, Index rows) {
  const double angle = std::numbers::pi * static_cast<double>(k) / static_cast<double>(rows);
  const double half_sine = std::sin(angle / 2);
  // This form does not cancel at low frequencies.
  const double real = recurrence.alpha - 2 * (1 + recurrence.momentum) * half_sine * half_sine;
  const double imaginary = (1 - recurrence.momentum) * std::sin(angle);
  return 1 / (real * real + imaginary * imaginary);
}

std::optional<double> critical_radius(Recurrence recurrence) {
  const double gamma = recurrence.momentum;
  const double stiffness = recurrence.alpha * (2 * (1 + gamma) - recurrence.alpha) * (1 - gamma);
  if (!(stiffness > 0)) return std::nullopt;
  return std::sqrt((1 + gamma) / stiffness);
}

void add_product_floor(std::vector<double>& floor, Index rows, Recurrence recurrence, double energy,
                       double variance, ElementType type) {
  // A running sum of a thousand products is off by about a dozen roundings, and independent errors
  // have a norm that grows as √n. Rounding the operands to 16 bits adds noise of its own.
  constexpr double kMargin = 8;
  const double unit = type == ElementType::float64 ? 0x1p-53 : 0x1p-24;
  const double operands = is_wide(type) ? 0 : type == ElementType::bfloat16 ? 0x1p-17 : 0x1p-23;
  const double error = kMargin * (12 * unit * std::sqrt(static_cast<double>(rows)) + operands);
  std::vector<double> gains(rows - 1);
  for (Index k = 1; k < rows; ++k) gains[k - 1] = filter_gain(recurrence, k, rows);
  std::ranges::sort(gains, std::greater());
  floor.resize(gains.size());
  for (std::size_t k = 0; k < gains.size(); ++k) {
    floor[k] += error * std::min(variance, energy * gains[k]);
  }
}

double trace_tolerance(ElementType type) {
  if (type == ElementType::float64) return 1e-9;
  if (type == ElementType::float32) return 1e-4;
  return type == ElementType::float16 ? 2e-3 : 3e-2;
}

WhitenedSum::WhitenedSum(Backend& device, Index rows, ElementType products)
    : device_(device),
      rows_(rows),
      products_(products),
      lookahead_(device),
      line_(device, 1, rows) {}

void WhitenedSum::reserve_squares() {
  for (Array* square : {&pending_, &spare_, &total_.matrix}) {
    if (square->data == nullptr) *square = Array(device_, rows_, rows_);
  }
}

void WhitenedSum::reserve(Index widest) {
  lookahead_.flush();
  if (whitened_.cols != widest) whitened_ = {};
  reserve_squares();
  if (whitened_.cols == widest) return;
  moments_ = {};
  moments_ = Array(device_, kColumnMoments, widest);
  whitened_ = Array::panel(device_, rows_, widest, products_);
}

std::vector<MatrixView> WhitenedSum::parts() {
  lookahead_.flush();
  reserve_squares();
  if (pending_variance_ > 0) undo_filter();
  if (!std::exchange(has_total_, true)) device_.zero(total_.matrix);
  total_.floor.resize(rows_ - 1);
  return {total_.matrix, view_of(total_.floor.data(), 1, rows_ - 1),
          view_of(&total_variance_, 1, 1)};
}

double WhitenedSum::column_bytes(Index rows, ElementType products) {
  return bytes_of(kColumnMoments, 1) + static_cast<double>(rows * size_of(products));
}

bool WhitenedSum::suits(Whitening wanted) const {
  // Undoing the filter amplifies rounding by 1/(1 − |φ|), so φ matters most near ±1.
  const double slack =
      1 - std::max(std::abs(wanted.phi), std::abs(filter_.phi)) + 2 / static_cast<double>(rows_);
  return std::abs(wanted.phi - filter_.phi) <= slack / 2 &&
         std::abs(std::log2(wanted.scale / filter_.scale)) <= 20;
}

bool WhitenedSum::add(ConstMatrixView panel, MatrixView steps) {
  const MatrixView moments = cols_of(moments_, 0, panel.cols);
  device_.column_moments(panel, moments);
  const std::vector<double> totals = lookahead_.sums_of(rows_of(moments, kVariance, 2));
  const double variance = totals[0];
  const double motion = totals[kMotion - kVariance];
  if (!std::isfinite(variance + motion + pending_variance_ + total_variance_)) return false;
  const double mean_square = variance / static_cast<double>(panel.rows * panel.cols);
  if (mean_square < 1e-290) return true;

  // φ is the lag-one correlation. A power of two brings any data into float32's range, exactly.
  const Whitening wanted{1 - motion / variance / 2, std::ldexp(1.0, -std::ilogb(mean_square) / 2),
                         true};
  if (pending_variance_ > 0 && !suits(wanted)) undo_filter();
  const bool first = pending_variance_ == 0;
  if (first) filter_ = wanted;
  reserve_squares();
  const MatrixView whitened = cols_of(whitened_, 0, panel.cols);
  device_.whiten(panel, moments.row<double>(kMean), filter_, whitened,
                 {steps.data != nullptr ? moments.row<double>(kRounding) : nullptr, steps});
  lookahead_.hold_back([this, whitened, first] {
    device_.product(whitened, whitened, {.lower = true, .accumulate = !first}, pending_);
  });
  pending_variance_ += variance;
  return true;
}

const double* WhitenedSum::placed(const std::vector<double>& values) {
  device_.copy(view_of(values.data(), 1, rows_), line_);
  return line_.values();
}

/// Turns the Gram matrix of detrended rows into that of the rows with row 0 added back to each of
/// the others, and itself left empty.
void WhitenedSum::restore_trend() {
  const Index later = rows_ - 1;
  std::vector<double> shift = download_values(device_, rows_of(pending_, 0, 1));
  for (Index row = 1; row <= later; ++row) shift[row] += shift[0] / 2;
  device_.symmetrize(pending_.block(1, 1, later, later), nullptr, placed(shift) + 1);
  device_.zero(rows_of(pending_, 0, 1));
  device_.zero(cols_of(pending_, 0, 1));
}

void WhitenedSum::undo_filter() {
  const Recurrence inverse{.alpha = 1 - filter_.phi};
  const std::vector<double> unscale(rows_, 1 / filter_.scale);
  device_.symmetrize(pending_, placed(unscale), nullptr);
  // The first row holds the trend, whose rounding changes only the component that it makes.
  const double energy =
      device_.sum(rows_of(diagonal_of(pending_), 1, rows_ - 1)) / static_cast<double>(rows_ - 1);
  add_product_floor(total_.floor, rows_, inverse, energy, pending_variance_, products_);
  restore_trend();
  filter_both_sides(device_, inverse, pending_, spare_);
  if (!std::exchange(has_total_, true)) {
    std::swap(total_.matrix, pending_);
  } else {
    device_.combine(1, pending_, 1, total_.matrix);
  }
  total_variance_ += std::exchange(pending_variance_, 0);
}

CentredGram WhitenedSum::finish(ElementType coarsest) {
  parts();
  pending_ = {};
  spare_ = {};
  has_total_ = false;
  device_.symmetrize(total_.matrix, nullptr, nullptr);
  centre(device_, total_.matrix);
  total_.trace_error =
      check_agreement("the trace of the Gram matrix", trace_of(device_, total_.matrix),
                      std::exchange(total_variance_, 0), trace_tolerance(coarsest));
  return std::exchange(total_, {});
}

Covariance sum_covariance(Job& job, Panels& panels, const Tiling& blocks) {
  Backend& device = job.device();
  const Index dims = blocks.width();
  Covariance result{{Array::zeros(device, dims, dims), {}, 0}, Array::zeros(device, 1, dims)};
  const Array moments(device, kColumnMoments, dims);
  const Array centred(device, blocks.height(), dims);
  const Array columns(device, dims, blocks.height());
  const Array within = Array::zeros(device, 2, 1);
  const Array between = Array::zeros(device, 2, 1);
  // Each block is centred on its own means; the gap to the means so far adds a rank-one term.
  panels.for_each(blocks, [&](Region region, ConstMatrixView block) {
    const MatrixView gap = rows_of(moments, kMean, 1);
    device.column_moments(block, moments);
    device.add_row_moments(rows_of(moments, kVariance, 1), within);
    device.whiten(block, gap.row<double>(0), {}, rows_of(centred, 0, block.rows), {});
    const MatrixView turned = cols_of(columns, 0, block.rows);
    device.transpose(rows_of(centred, 0, block.rows), turned);
    device.product(turned, turned, {.lower = true, .accumulate = true}, result.gram.matrix);

    const auto seen = static_cast<double>(region.row + region.rows);
    const double share = static_cast<double>(region.rows) / seen;
    device.combine(-1, result.means, 1, gap);
    device.combine(share, gap, 1, result.means);
    device.combine(std::sqrt(share * static_cast<double>(region.row)), gap, 0, gap);
    device.gemm(1, gap, Transpose::yes, gap, Transpose::no, 1, result.gram.matrix);
    device.add_row_moments(gap, between);
    device.pace();
    job.report(seen / static_cast<double>(panels.whole().rows));
  });
  const double variance = download(device, within)(0, 0) + download(device, between)(1, 0);
  if (!std::isfinite(variance)) reject_non_finite(job, panels, blocks);
  device.symmetrize(result.gram.matrix, nullptr, nullptr);
  result.gram.trace_error =
      check_agreement("the trace of the covariance", trace_of(device, result.gram.matrix), variance,
                      trace_tolerance(ElementType::float64));
  return result;
}

}  // namespace gramscope::detail
