// The files of `simulate` and `pca`.
#include "gramscope/results.hpp"
#include "io/npy.hpp"
#include "io/result_json.hpp"

namespace gramscope {
namespace {

using namespace detail;

Json options_json(const PcaOptions& options) {
  Json json;
  json["components"] = options.components;
  json["spectrum"] = options.spectrum == Spectrum::full ? "full" : "top";
  json["precision"] = name_of(options.precision);
  return json;
}

std::vector<double> leading(const std::vector<double>& values, Index count) {
  return {values.begin(), values.begin() + std::min(count, std::ssize(values))};
}

void add_components(Json& json, const Components& result) {
  json["rows"] = result.rows;
  json["dims"] = result.dims;
  json["total_variance"] = result.total_variance;
  json["reliable_eigenvalues"] = result.reliable_eigenvalues;
  json["leading_eigenvalues"] = leading(result.eigenvalues, result.scores.cols());
  json["explained_variance_ratio"] = result.explained_variance_ratio;
  json["cosine_content"] = result.cosine_content;
  json["checks"]["trace_error"] = result.trace_error;
  json["checks"]["residual"] = result.residual;
}

void stage_components(ResultFolder& folder, const Components& result) {
  write_npy(folder.stage("eigenvalues.npy"), result.eigenvalues);
  write_npy(folder.stage("scores.npy"), result.scores.view());
}

}  // namespace

std::string to_json(const PcaResult& result) {
  Json options = options_json(result.options);
  options["input"] = result.input;
  Json json = result_head("pca", options, result.run);
  add_components(json, result);
  return dump(json);
}

std::string to_json(const SimulationResult& result) {
  Json options = options_json(result.options);
  options["steps"] = result.walk.steps;
  options["dims"] = result.walk.dims;
  options["alpha"] = result.walk.alpha;
  options["momentum"] = result.walk.momentum;
  options["drift"] = result.walk.drift;
  options["decay"] = result.walk.decay;
  options["seed"] = result.walk.seed;
  Json json = result_head("simulate", options, result.run);
  add_components(json, result);

  const Prediction& prediction = result.prediction;
  Json& theory = json["prediction"];
  theory["total_variance"] = prediction.total_variance;
  theory["leading_eigenvalues"] = prediction.eigenvalues;
  theory["explained_variance_ratio"] = prediction.explained_variance_ratio;
  theory["cosine_content"] = prediction.cosine_content;
  theory["asymptotic_eigenvalues"] =
      prediction.asymptotic_eigenvalues.empty()
          ? Json()
          : Json(leading(prediction.asymptotic_eigenvalues, result.scores.cols()));
  theory["critical_radius"] = or_null(prediction.critical_radius);
  theory["critical_steps"] =
      prediction.critical_radius ? Json(std::pow(*prediction.critical_radius, 2)) : Json();
  return dump(json);
}

void save(ResultFolder& folder, const PcaResult& result) {
  stage_components(folder, result);
  folder.publish(to_json(result));
}

void save(ResultFolder& folder, const SimulationResult& result) {
  stage_components(folder, result);
  write_npy(folder.stage("predicted_scores.npy"), result.prediction.scores.view());
  if (!result.prediction.asymptotic_eigenvalues.empty()) {
    write_npy(folder.stage("asymptotic_eigenvalues.npy"), result.prediction.asymptotic_eigenvalues);
  }
  folder.publish(to_json(result));
}

}  // namespace gramscope
