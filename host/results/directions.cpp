// The mean and the components in parameter space: component k is Xᵀ scoresₖ / λₖ, with X centred.
#include <deque>

#include "core/job.hpp"
#include "core/text.hpp"
#include "distributed/plan.hpp"
#include "gramscope/results.hpp"
#include "io/checkpoints/safetensors.hpp"

namespace gramscope {

void save_directions(ResultFolder& folder, Context& context, const Source& source,
                     const PcaResult& result) {
  using namespace detail;
  if (result.options.project != 0)
    reject("directions need the exact components, so they exclude a projection");
  if (source.rows() != result.rows || source.cols() != result.dims)
    reject("the result is not that of {}", source.name());
  Job job(context);
  Backend& device = job.device();
  // Below the rounding floor a direction is noise, and dividing by its eigenvalue would inflate
  // that.
  const Index count = std::min(result.scores.cols(), result.reliable_eigenvalues);
  const ElementType type =
      result.options.precision == Precision::float64 ? ElementType::float64 : ElementType::float32;
  std::deque<SafetensorsWriter> writers;
  for (Index k = 0; k <= count; ++k) {
    writers.emplace_back(
        folder.stage(k == 0 ? "mean.safetensors" : fmt::format("component_{}.safetensors", k)),
        source.parts(), type);
  }
  writers[0].expect(static_cast<double>(writers[0].size()) * static_cast<double>(count + 1));
  Matrix weights(count, result.rows);
  for (Index k = 0; k < count; ++k) {
    for (Index row = 0; row < result.rows; ++row)
      weights(k, row) = result.scores(row, k) / result.eigenvalues[k];
  }

  const auto panels = panels_of(job.backends, source, job.log);
  const PanelCost cost{.line_bytes = bytes_of(result.rows + 3 * (count + 1) + kColumnMoments, 1)};
  const Tiling tiling = plan_panels(*panels, cost, job.budget, job.backends).tiling();
  const Array placed_weights = upload(device, weights.view());
  const Array moments(device, kColumnMoments, tiling.width());
  const Array centred(device, result.rows, tiling.width());
  const Array vectors(device, count + 1, tiling.width());
  const Array on_host(job.host(), count + 1, tiling.width());
  const Array stored(job.host(), count + 1, tiling.width(), type);
  job.progress.begin("directions");
  panels->for_each(tiling, [&](Region region, ConstMatrixView panel) {
    const auto part = [&](const Array& array) { return cols_of(array, 0, region.cols); };
    device.column_moments(panel, part(moments));
    device.copy(rows_of(part(moments), kMean, 1), rows_of(part(vectors), 0, 1));
    device.whiten(panel, moments.row<double>(kMean), {}, part(centred), {});
    if (count > 0)
      device.gemm(1, placed_weights, Transpose::no, part(centred), Transpose::no, 0,
                  rows_of(part(vectors), 1, count));
    device.copy(part(vectors), part(on_host));
    job.host().axpby(1, part(on_host), 0, part(stored));
    for (Index k = 0; k <= count; ++k) writers[k].write(region.col, rows_of(part(stored), k, 1));
    job.progress.report(region.col + region.cols, result.dims);
  });
  for (SafetensorsWriter& writer : writers) writer.finish();
}

}  // namespace gramscope
