#include "pca/projection.hpp"

#include <cmath>

#include "core/lookahead.hpp"
#include "core/text.hpp"

namespace gramscope::detail {

Projection project(Job& job, SharedSum& shared, Panels& panels, Index dims, ElementType products,
                   std::uint64_t seed) {
  constexpr Index kDirectionsAtOnce = 480;
  Backend& device = job.device();
  const Region whole = panels.whole();
  if (dims < 1 || dims > kMaxNoiseRows) reject("cannot project onto {} directions", dims);
  job.set_aside(bytes_of(whole.rows, dims), "the projected rows");
  const Index height = std::min(dims, kDirectionsAtOnce);
  const Index column_bytes =
      whole.rows * panels.bytes_per_entry() + (whole.rows + height) * size_of(products) + 32;
  const Tiling tiling = Tiling::by_columns(
      whole,
      job.panel_size(whole.cols, static_cast<double>(column_bytes), bytes_of(whole.rows, height)));

  job.announce({fmt::format("a projection of {} rows from {} onto {}", format_count(whole.rows),
                            format_count(whole.cols), counted(dims, "dimension")),
                tiling.count(), whole.rows, tiling.width(),
                static_cast<double>(column_bytes * tiling.width()) +
                    3 * bytes_of(whole.rows, std::min(whole.rows, dims)),
                bytes_of(whole.rows, dims) / 4 * static_cast<double>(whole.cols),
                bytes_of(whole.rows, dims)});

  job.begin("projection");
  Array projected = Array::zeros(device, whole.rows, dims);
  const Array steps = Array::zeros(device, 2, whole.rows);
  const Array part(device, whole.rows, height);
  Array all_moments, all_centred, all_directions;
  Lookahead lookahead(device);
  const auto prepare = [&](const Tiling& widest) {
    for (Array* buffer : {&all_moments, &all_centred, &all_directions}) *buffer = {};
    panels.reserve(widest);
    all_moments = Array(device, kColumnMoments, widest.width());
    all_centred = Array::panel(device, whole.rows, widest.width(), products);
    all_directions = Array::panel(device, height, widest.width(), products);
  };
  const auto multiply = [&](Region region, double scale) {
    for (Index first = 0; first < dims; first += height) {
      const Index count = std::min(height, dims - first);
      const MatrixView directions = all_directions.block(0, 0, count, region.cols);
      device.noise({seed, Purpose::projection, first, region.col}, directions);
      device.product(cols_of(all_centred, 0, region.cols), directions, {}, cols_of(part, 0, count));
      device.combine(1 / (scale * std::sqrt(static_cast<double>(dims))), cols_of(part, 0, count), 1,
                     cols_of(projected, first, count));
      job.check_interrupt();
    }
  };
  const auto add_panel = [&](Region region, ConstMatrixView panel) {
    const MatrixView moments = cols_of(all_moments, 0, region.cols);
    device.column_moments(panel, moments);
    const double variance = lookahead.sums_of(rows_of(moments, kVariance, 1))[0];
    if (!std::isfinite(variance) || variance < 1e-290) return std::isfinite(variance);
    // A power of two brings any data into float32's range, exactly.
    const double scale = std::ldexp(1.0, -std::ilogb(variance) / 2);
    device.whiten(panel, moments.row<double>(kMean), {.scale = scale},
                  cols_of(all_centred, 0, region.cols), {moments.row<double>(kRounding), steps});
    lookahead.hold_back([&, region, scale] { multiply(region, scale); });
    return true;
  };
  const auto parts = [&] {
    lookahead.flush();
    return std::vector<MatrixView>{projected, steps};
  };
  shared.run({whole, tiling.width(), prepare, adding_finite(job, panels, add_panel), parts});
  lookahead.flush();
  return {std::move(projected), download_values(device, rows_of(steps, 1, 1))};
}

}  // namespace gramscope::detail
