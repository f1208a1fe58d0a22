#include "pca/covariance.hpp"

#include <cmath>

#include "core/eigenpairs.hpp"
#include "core/symmetric.hpp"

namespace gramscope::detail {

Covariance sum_covariance(const Backends& backends, ProgressMeter& progress, Panels& panels,
                          const Tiling& blocks) {
  Backend& device = backends.device;
  const Index dims = blocks.width();
  Covariance result{{Array::zeros(device, dims, dims)}, Array::zeros(device, 1, dims)};
  const Array moments(device, kColumnMoments, dims);
  const Array centred(device, blocks.height(), dims);
  const Array columns(device, dims, blocks.height());
  const Array within = Array::zeros(device, 2, 1);
  const Array between = Array::zeros(device, 2, 1);
  Throttle throttle(device.runtime());
  // Each block is centred on its own means; the gap to the means so far adds a rank-one term.
  panels.for_each(blocks, [&](Region region, ConstMatrixView block) {
    const MatrixView gap = rows_of(moments, kMean, 1);
    device.column_moments(block, moments);
    device.add_row_moments(rows_of(moments, kVariance, 1), within);
    device.whiten(block, gap.row<double>(0), {}, rows_of(centred, 0, block.rows), {});
    const MatrixView transposed_block = cols_of(columns, 0, block.rows);
    device.transpose(rows_of(centred, 0, block.rows), transposed_block);
    device.product(transposed_block, transposed_block, {.lower = true, .accumulate = true},
                   result.gram.matrix);

    const auto seen = static_cast<double>(region.row + region.rows);
    const double share = static_cast<double>(region.rows) / seen;
    device.axpby(-1, result.means, 1, gap);
    device.axpby(share, gap, 1, result.means);
    device.axpby(std::sqrt(share * static_cast<double>(region.row)), gap, 0, gap);
    device.gemm(1, gap, Transpose::yes, gap, Transpose::no, 1, result.gram.matrix);
    device.add_row_moments(gap, between);
    throttle.end_iteration();
    progress.report(seen / static_cast<double>(panels.whole().rows));
  });
  const double variance = download(device, within)(0, 0) + download(device, between)(1, 0);
  if (!std::isfinite(variance)) reject_non_finite(backends, progress, panels, blocks);
  device.symmetrize(result.gram.matrix, nullptr, nullptr);
  result.gram.trace_error =
      check_agreement("the trace of the covariance", trace_of(device, result.gram.matrix), variance,
                      trace_tolerance(ElementType::float64));
  return result;
}

}  // namespace gramscope::detail
