#include "gramscope/pca.hpp"

#include "pca/analysis.hpp"

namespace gramscope {
namespace {

using namespace detail;

PcaRequest request_for_run(const Input& input, const PcaOptions& options) {
  return request_for(input.shape(), input.source(), std::array{&input.source()}, options);
}

PcaResult analyse_run(Context& context, const Input& input, const PcaOptions& options) {
  const PcaRequest request = request_for_run(input, options);
  const PcaPlan plan = choose_pca_plan(context, request);
  Job job(context, plan.summary);
  Analysed analysed = analyse_runs(job, input, std::array{&input.source()}, request, plan);
  PcaResult& result = analysed.runs[0];
  result.gram = std::move(analysed.gram);
  result.run = job.finish();
  return std::move(result);
}

}  // namespace

PcaResult pca(Context& context, ConstMatrixView data, const PcaOptions& options) {
  return analyse_run(context, Input(data), options);
}

PcaResult pca(Context& context, const Source& source, const PcaOptions& options) {
  return analyse_run(context, Input(source), options);
}

Plan plan_pca(Context& context, ConstMatrixView data, const PcaOptions& options) {
  return choose_pca_plan(context, request_for_run(Input(data), options)).summary;
}

Plan plan_pca(Context& context, const Source& source, const PcaOptions& options) {
  Plan summary = choose_pca_plan(context, request_for_run(Input(source), options)).summary;
  describe_input(summary, source);
  return summary;
}

}  // namespace gramscope
