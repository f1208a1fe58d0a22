#include "pca/directions.hpp"

#include "core/cost_model.hpp"
#include "core/input.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"
#include "distributed/panel_worker.hpp"
#include "distributed/planning.hpp"
#include "gramscope/compare.hpp"

namespace gramscope {
namespace detail {

Matrix direction_weights(const Components& result, Index count) {
  Matrix weights(count, result.rows);
  for (Index k = 0; k < count; ++k) {
    for (Index row = 0; row < result.rows; ++row)
      weights(k, row) = result.scores(row, k) / result.eigenvalues[k];
    // Rounding leaves a small eigenvector with a constant part of about ε λ₁ / λₖ.
    remove_mean({&weights(k, 0), static_cast<std::size_t>(result.rows)});
  }
  return weights;
}

Plan plan_second_reading(Context& context, const DataShape& data, Index count) {
  const auto seconds = [&](const Hardware& hardware) {
    const double operations = 2 * data.entries() * static_cast<double>(count);
    return hardware.device.start_seconds + input_seconds(hardware, data) +
           memory_seconds(hardware.device, 3 * bytes_of(data.rows, data.cols)) +
           product_seconds(hardware.device, operations, ElementType::float64, count);
  };
  const Placement placement{.needs_gpu = data.origin == Origin::device_memory, .shared = false};
  return begin_summary("a second reading", choose_hardware(context, placement, seconds),
                       {Precision::float64, ElementType::float64});
}

Index count_directions(const Panels& panels, const PcaResult& result) {
  if (result.options.project != 0)
    reject("directions need the exact components, so they exclude a projection");
  if (panels.whole().rows != result.rows || panels.whole().cols != result.dims)
    reject("the result is not that of this data");
  return reliable_components(result);
}

void for_each_direction_panel(Job& job, Panels& panels, const PcaResult& result, Index count,
                              ElementType type, const Visit& visit) {
  Backend& device = job.device();
  const PanelCost cost{.line_bytes = bytes_of(result.rows + 3 * (count + 1) + kColumnMoments, 1)};
  const PanelPlan plan = plan_panels(panels.shape(), cost, job.hardware());
  const Tiling tiling = plan.tiling();
  const Array placed_weights = upload(device, direction_weights(result, count).view());
  const Array moments(device, kColumnMoments, tiling.width());
  const Array centred(device, result.rows, tiling.width());
  const Array vectors(device, count + 1, tiling.width());
  const Array on_host(job.host(), count + 1, tiling.width());
  const Array stored(job.host(), count + 1, tiling.width(), type);
  job.progress.begin("directions");
  PanelVisitor visitor([&](Region region, ConstMatrixView panel) {
    const auto part = [&](const Array& array) { return cols_of(array, 0, region.cols); };
    device.column_moments(panel, part(moments));
    device.copy(rows_of(part(moments), kMean, 1), rows_of(part(vectors), 0, 1));
    device.whiten(panel, moments.row<double>(kMean), {}, part(centred), {});
    if (count > 0)
      device.gemm(1, placed_weights, Transpose::no, part(centred), Transpose::no, 0,
                  rows_of(part(vectors), 1, count));
    device.copy(part(vectors), part(on_host));
    job.host().axpby(1, part(on_host), 0, part(stored));
    visit(region, part(stored));
  });
  Driver driver = Driver::alone(job);
  reduce_panels(job, driver, panels, visitor, plan);
}

namespace {

void fill_directions(Context& context, const Input& input, const PcaResult& result,
                     MatrixView out) {
  Job job(context, plan_second_reading(context, input.shape(), out.rows));
  const std::unique_ptr<Panels> panels = input.panels(job);
  job.backends.check_view(out, "the directions");
  const Index count = count_directions(*panels, result);
  if (out.rows - 1 > count)
    reject("only {} can be given, not {}", counted(count, "reliable component"), out.rows - 1);
  if (out.rows < 1 || out.cols != result.dims || !is_wide(out.type) ||
      out.space != MemorySpace::host)
    reject("directions need a float32 or float64 matrix of {} columns on the host", result.dims);
  for_each_direction_panel(job, *panels, result, out.rows - 1, out.type,
                           [&](Region region, ConstMatrixView panel) {
                             job.host().copy(panel, cols_of(out, region.col, region.cols));
                           });
}

}  // namespace
}  // namespace detail

void directions(Context& context, const Source& source, const PcaResult& result, MatrixView out) {
  detail::fill_directions(context, detail::Input(source), result, out);
}

void directions(Context& context, ConstMatrixView data, const PcaResult& result, MatrixView out) {
  detail::fill_directions(context, detail::Input(data), result, out);
}

}  // namespace gramscope
