#include "features/column_scales.hpp"

#include <cmath>

#include "core/options.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"

namespace gramscope::detail {
namespace {

/// From what `column_moments` wrote. The rounding of a constant column's mean is no deviation.
std::vector<double> column_deviations(Backend& device, ConstMatrixView moments, Index rows) {
  const Matrix values = download(device, moments);
  std::vector<double> deviations(moments.cols);
  for (Index col = 0; col < moments.cols; ++col) {
    const double deviation = std::sqrt(values(kVariance, col) / static_cast<double>(rows));
    deviations[col] = deviation > 1e-13 * std::abs(values(kMean, col)) ? deviation : 0;
  }
  return deviations;
}

}  // namespace

void standardize(Job& job, MatrixView rows) {
  Backend& device = job.device();
  const Array moments = normalization_of(device, rows).means;
  std::vector<double> factors = column_deviations(device, moments, rows.rows);
  for (double& factor : factors) factor = factor > 0 ? 1 / factor : 0;
  const Array row_of_factors = upload(device, factors);
  const Index height = buffer_height(job, rows, bytes_of(1, rows.cols));
  const Array buffer(device, height, rows.cols);
  for (Index row = 0; row < rows.rows; row += height) {
    const MatrixView block = rows_of(rows, row, std::min(height, rows.rows - row));
    const MatrixView centred = rows_of(buffer, 0, block.rows);
    device.whiten(block, moments.values(), {}, centred, {});
    // A stride of 0 repeats the row.
    device.hadamard(
        {row_of_factors.data, block.rows, rows.cols, 0, ElementType::float64, rows.space}, centred);
    device.axpby(1, centred, 0, block);
  }
}

void warn_of_loud_columns(Backend& device, Log& log, ConstMatrixView rows) {
  const std::vector<double> deviations =
      column_deviations(device, normalization_of(device, rows).means, rows.rows);
  std::vector<double> sorted = deviations;
  std::erase(sorted, 0);
  std::ranges::sort(sorted, std::greater());
  const Index varying = std::ssize(sorted);
  if (varying < 2) return;
  const double total = dot(sorted, sorted);
  Index loud = 0;
  double held = 0;
  for (; loud < varying && held < 0.9 * total; ++loud) held += sorted[loud] * sorted[loud];
  const double over_typical = sorted[0] / sorted[varying / 2];
  if (loud > std::max<Index>(1, varying / 4) || !(over_typical >= 10)) return;
  log.warn(
      Topic::input,
      fmt::format("{} of {} {} {:.1f}% of the variance, so the others hardly count: column {} of "
                  "the data (counted from 0) varies {:.3g} times as much as the median one; if "
                  "their units differ, use {}",
                  loud, counted(rows.cols, "column"), loud == 1 ? "holds" : "hold",
                  100 * held / total, std::ranges::max_element(deviations) - deviations.begin(),
                  over_typical, option::standardize()));
}

}  // namespace gramscope::detail
