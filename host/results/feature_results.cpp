// The files of `kernel`, `cluster` and `mixture`.
#include "core/text.hpp"
#include "features/derived.hpp"
#include "gramscope/results.hpp"
#include "io/arrays/npy.hpp"
#include "results/report_files.hpp"
#include "results/result_json.hpp"

namespace gramscope {
namespace {

using namespace detail;

Json nested(const Matrix& matrix) {
  Json rows = Json::array();
  for (Index row = 0; row < matrix.rows(); ++row) {
    rows.push_back(std::vector(&matrix(row, 0), &matrix(row, 0) + matrix.cols()));
  }
  return rows;
}

Json statistics_json(const ClassStatistics& statistics) {
  Json json;
  json["mean_separation"] = statistics.mean_separation;
  json["covariance_separation"] = statistics.covariance_separation;
  json["tau"] = statistics.tau;
  json["t"] = statistics.t;
  json["s"] = nested(statistics.s);
  return json;
}

Json activation_json(const Activation& activation, double tau) {
  Json json;
  json["name"] = activation.name();
  const std::optional<Coefficients> weights = coefficients_if_defined(activation, tau);
  json["d0"] = weights ? Json(weights->d0) : Json();
  json["d1"] = weights ? Json(weights->d1) : Json();
  json["d2"] = weights ? Json(weights->d2) : Json();
  json["orientation"] = weights ? Json(name_of(weights->orientation)) : Json();
  return json;
}

Shape shape_of(const KernelResult& result) {
  const MatrixView first = result.kernels.at(0).matrix;
  Shape shape{first.rows / result.options.batch, first.cols};
  if (result.options.batch > 1) shape.insert(shape.begin(), result.options.batch);
  if (result.kernels.size() > 1) shape.insert(shape.begin(), std::ssize(result.kernels));
  return shape;
}

}  // namespace

std::string to_json(const KernelResult& result) {
  Json options;
  options["input"] = result.input;
  options["against"] = result.against.empty() ? Json() : Json(result.against);
  options["precision"] = name_of(result.options.precision);
  options["features"] = result.options.features;
  options["seed"] = result.options.seed;
  options["normalize"] = result.options.normalize;
  options["batch"] = result.options.batch;
  add_text_options(options, result.reading);
  Json json = result_head("kernel", options, result.run);
  json["rows"] = result.kernels.at(0).matrix.rows;
  json["dims"] = result.dims;
  json["shape"] = shape_of(result);
  json["tau"] = result.tau;
  for (const KernelOutput& output : result.kernels) {
    json["activations"].push_back(activation_json(output.activation, result.tau));
  }
  return dump(json);
}

std::string to_json(const ClusterResult& result) {
  Json options;
  options["input"] = result.input;
  options["clusters"] = result.options.clusters;
  options["activation"] = result.options.activation ? result.options.activation->name() : "auto";
  options["components"] = result.options.components;
  options["precision"] = name_of(result.options.precision);
  options["features"] = result.options.features;
  options["seed"] = result.options.seed;
  options["normalize"] = result.options.normalize;
  options["classes"] = result.options.classes;
  add_text_options(options, result.reading);
  Json json = result_head("cluster", options, result.run);
  json["rows"] = result.rows.size();
  json["dims"] = result.dims;
  json["activation"] = result.activation.name();
  json["reason"] = result.reason.empty() ? Json() : Json(result.reason);
  json["components"] = result.eigenvectors.cols();
  json["tiled"] = result.tiled;
  json["cluster_sizes"] = cluster_sizes(result);
  if (const auto& evaluation = result.evaluation) {
    json["accuracy"] = evaluation->accuracy;
    json["classes"] = evaluation->classes;
    for (const Json& counts : nested(evaluation->confusion)) {
      json["confusion"].push_back(counts.get<std::vector<Index>>());
    }
    json["statistics"] = evaluation->statistics ? statistics_json(*evaluation->statistics) : Json();
  }
  return dump(json);
}

std::string to_json(const MixtureSample& result) {
  Json options;
  options["seed"] = result.seed;
  Json json = result_head("mixture", options, result.run);
  json["rows"] = result.data.rows();
  json["dims"] = result.data.cols();
  json["statistics"] = statistics_json(result.statistics);
  return dump(json);
}

void save(ResultFolder& folder, const KernelResult& result) {
  NpyWriter writer(folder.stage("kernel.npy"), npy_descr(result.kernels.at(0).matrix.type),
                   shape_of(result));
  Index row = 0;
  const KernelResult on_host = to_host(result);
  for (const KernelOutput& output : on_host.kernels) {
    writer.write(std::exchange(row, row + output.matrix.rows), 0, output.matrix);
  }
  writer.finish();
  folder.publish(to_json(result));
}

void save(ResultFolder& folder, const ClusterResult& result) {
  write_npy(folder.stage("labels.npy"), result.labels);
  write_npy(folder.stage("rows.npy"), result.rows);
  write_npy(folder.stage("eigenvalues.npy"), result.eigenvalues);
  write_npy(folder.stage("eigenvectors.npy"), result.eigenvectors.view());
  stage_report(folder, page_of(result));
  folder.publish(to_json(result));
}

void save(ResultFolder& folder, const MixtureSample& result) {
  write_npy(folder.stage("data.npy"), result.data.view());
  write_npy(folder.stage("labels.npy"), result.labels);
  folder.publish(to_json(result));
}

}  // namespace gramscope
