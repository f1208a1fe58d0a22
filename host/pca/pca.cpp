#include "gramscope/pca.hpp"

#include "pca/analysis.hpp"

namespace gramscope {
namespace {

using namespace detail;

PcaResult analyse_run(Job& job, const Source& source, Panels& panels, const PcaOptions& options) {
  Analysed analysed = analyse_runs(job, source, panels, std::array{&source}, options);
  PcaResult& result = analysed.runs[0];
  result.gram = std::move(analysed.gram);
  if (!options.warn_of_rounding) job.log.drop(Topic::rounding_floor);
  result.run = job.finish();
  return std::move(result);
}

}  // namespace

PcaResult pca(Context& context, ConstMatrixView data, const PcaOptions& options) {
  Job job(context);
  const MatrixSource source(data);
  return analyse_run(job, source, *panels_of(job.backends, data), options);
}

PcaResult pca(Context& context, const Source& source, const PcaOptions& options) {
  Job job(context);
  return analyse_run(job, source, *panels_of(job.backends, source, job.log), options);
}

}  // namespace gramscope
