#include "results/result_json.hpp"

#include "core/text.hpp"
#include "gramscope/results.hpp"

namespace gramscope::detail {

Json result_head(const char* command, const Json& options, const RunInfo& run) {
  Json json;
  json["format_version"] = kResultFormatVersion;
  json["version"] = version();
  json["command"] = command;
  json["options"] = options;
  json["device"] = run.device;
  json["threads"] = run.threads;
  json["precision"] = name_of(run.precision);
  json["product"] = run.product.empty() ? Json() : Json(run.product);
  json["timings"] = Json::object();
  for (const Timing& timing : run.timings) json["timings"][timing.stage] = timing.seconds;
  json["warnings"] = run.warnings;
  json["notes"] = run.notes;
  return json;
}

void add_text_options(Json& options, const ReadOptions& reading) {
  const auto character = [](char given) {
    return given != 0 ? Json(std::string(1, given)) : Json();
  };
  options["label_column"] = reading.label_column;
  options["skip_columns"] = reading.skip_columns;
  options["keep_columns"] = reading.keep_columns;
  options["delimiter"] = character(reading.delimiter);
  options["decimal"] = character(reading.decimal);
  options["header"] = or_null(reading.header);
}

void add_run_options(Json& options, const RunOptions& reading) {
  options["include"] = reading.include;
  options["exclude"] = reading.exclude;
  options["range"] = reading.range;
  options["every"] = reading.every;
  options["skip_damaged"] = reading.skip_damaged;
  options["running_stats"] = reading.running_stats;
  options["adapter_factors"] = reading.adapter_factors;
  options["group_by"] =
      std::array{"layer", "tensor", "kind"}.at(static_cast<std::size_t>(reading.group_by));
  options["log"] = own_name(reading.log);
  options["weights"] = std::filesystem::path(reading.weights).is_absolute()
                           ? own_name(reading.weights)
                           : reading.weights;
  add_text_options(options, reading.text);
}

std::string dump(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace gramscope::detail
