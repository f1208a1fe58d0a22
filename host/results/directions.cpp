#include <deque>

#include "core/text.hpp"
#include "gramscope/results.hpp"
#include "io/checkpoints/safetensors.hpp"
#include "pca/directions.hpp"
#include "pca/stacked_runs.hpp"

namespace gramscope {

void save_directions(ResultFolder& folder, Context& context, const Source& source,
                     const PcaResult& result) {
  using namespace detail;
  Job job(context, plan_second_reading(context, shape_of(source), result.scores.cols()));
  const auto panels = panels_of(job.backends, source, job.log);
  const Index count = count_directions(*panels, result);
  const ElementType type =
      result.options.precision == Precision::float64 ? ElementType::float64 : source.type();
  std::deque<SafetensorsWriter> writers;
  for (Index k = 0; k <= count; ++k) {
    writers.emplace_back(
        folder.stage(k == 0 ? "mean.safetensors" : fmt::format("component_{}.safetensors", k)),
        source.parts(), type);
  }
  writers[0].expect(static_cast<double>(writers[0].size()) * static_cast<double>(count + 1));
  for_each_direction_panel(job, *panels, result, count, type,
                           [&](Region region, ConstMatrixView panel) {
                             for (Index k = 0; k <= count; ++k)
                               writers[k].write(region.col, rows_of(panel, k, 1));
                           });
  for (SafetensorsWriter& writer : writers) writer.finish();
}

void save_directions(ResultFolder& folder, Context& context, std::span<const Source* const> runs,
                     const Comparison& result) {
  if (runs.empty()) detail::reject("there are no runs");
  save_directions(folder, context, detail::StackedRuns(runs, false),
                  PcaResult{result, "", result.options, {}});
}

}  // namespace gramscope
