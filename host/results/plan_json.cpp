#include "core/options.hpp"
#include "gramscope/results.hpp"
#include "results/result_json.hpp"

namespace gramscope {
namespace {

using namespace detail;

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json input_json(const PlannedInput& input) {
  Json tensors = Json::array();
  for (const Part& part : input.parts)
    tensors.push_back({{"name", part.name}, {"shape", part.shape}});
  return {{"name", input.name},
          {"checkpoints", input.row_names.empty() ? Json() : Json(input.row_names)},
          {"steps", input.steps.empty() ? Json() : Json(input.steps)},
          {"tensors", tensors}};
}

}  // namespace

std::string to_json(const Plan& plan) {
  Json passes = Json::array(), inputs = Json::array();
  for (const Pass& pass : plan.passes) {
    passes.push_back({{"work", pass.work},
                      {"product", pass.product},
                      {"panels", pass.panels},
                      {"panel_rows", pass.panel_rows},
                      {"panel_cols", pass.panel_cols}});
  }
  for (const PlannedInput& input : plan.inputs) inputs.push_back(input_json(input));
  return dump({{"format_version", kResultFormatVersion},
               {"work", plan.work},
               {"device", plan.device},
               {"threads", plan.threads},
               {"ranks", plan.ranks},
               {"precision", name_of(plan.precision)},
               {"product", plan.product},
               {"fallback", text_or_null(plan.fallback)},
               {"solver", text_or_null(plan.solver)},
               {"panels", plan.panels},
               {"panel_rows", plan.panel_rows},
               {"panel_cols", plan.panel_cols},
               {"passes", passes},
               {"memory", plan.memory},
               {"host_memory", plan.host_memory},
               {"read_bytes", plan.read_bytes},
               {"operations", plan.operations},
               {"traffic", plan.traffic},
               {"seconds", plan.seconds},
               {"inputs", inputs},
               {"notes", plan.notes},
               {"warnings", plan.warnings}});
}

}  // namespace gramscope
