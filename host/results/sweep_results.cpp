// The files of a sweep.
#include "core/text.hpp"
#include "gramscope/results.hpp"
#include "io/arrays/npy.hpp"
#include "results/report_files.hpp"
#include "results/result_json.hpp"

namespace gramscope {
namespace {

using namespace detail;

constexpr std::string_view kSettingColumns = "setting,steps,dims,alpha,momentum,drift,decay,";

/// Writes what `add_rows` gives for each ensemble in turn, after its setting's columns.
void write_table(
    const std::filesystem::path& path, const SweepResult& result, std::string_view columns,
    const std::function<void(const Ensemble&, const std::function<void(std::string)>&)>& add_rows) {
  constexpr std::size_t kBuffered = 1 << 20;
  OutputFile file(path);
  std::string text = fmt::format("{}{}\n", kSettingColumns, columns);
  Index size = 0;
  const auto flush = [&] {
    file.write(size, text.data(), std::ssize(text));
    size += std::ssize(std::exchange(text, ""));
  };
  for (std::size_t setting = 0; setting < result.ensembles.size(); ++setting) {
    const Walk& walk = result.ensembles[setting].walk;
    const std::string start = fmt::format("{},{},{},{},{},{},{},", setting, walk.steps, walk.dims,
                                          walk.alpha, walk.momentum, walk.drift, walk.decay);
    add_rows(result.ensembles[setting], [&](const std::string& row) {
      text += start + row + "\n";
      if (text.size() >= kBuffered) flush();
    });
  }
  flush();
  file.finish();
}

std::string cell_at(const std::vector<double>& values, Index at) {
  return at < std::ssize(values) ? fmt::format("{}", values[at]) : "";
}

void add_member_rows(const Ensemble& ensemble, const std::function<void(std::string)>& add) {
  for (Index row = 0; row < ensemble.eigenvalues.rows(); ++row) {
    const double total = ensemble.total_variances[row];
    for (Index k = 0; k < ensemble.cosine_content.cols(); ++k) {
      const double value = ensemble.eigenvalues(row, k);
      add(fmt::format("{},{},{},{},{}", ensemble.walk.repeat + row, k + 1, value,
                      total > 0 ? value / total : 0, ensemble.cosine_content(row, k)));
    }
  }
}

void add_summary_rows(const Ensemble& ensemble, const std::function<void(std::string)>& add) {
  const bool several = ensemble.eigenvalues.rows() > 1;
  for (Index k = 0; k < std::ssize(ensemble.means); ++k) {
    add(fmt::format("{},{},{},{},{},{},{},{}", k + 1, ensemble.means[k],
                    several ? cell_at(ensemble.deviations, k) : "", ensemble.band.low[k],
                    ensemble.band.median[k], ensemble.band.high[k],
                    cell_at(ensemble.prediction.eigenvalues, k),
                    cell_at(ensemble.prediction.asymptotic_eigenvalues, k)));
  }
}

}  // namespace

std::string to_json(const SweepResult& result) {
  Json options;
  options["repeats"] = result.ensembles.at(0).eigenvalues.rows();
  Json json = result_head("sweep", options, result.run);
  for (const Ensemble& ensemble : result.ensembles) {
    Json setting;
    setting["options"] = detail::options_json(ensemble.walk, result.options);
    setting["reliable_eigenvalues"] = ensemble.reliable_eigenvalues;
    for (const auto& [key, values] : {std::pair{"mean", &ensemble.means},
                                      {"deviation", &ensemble.deviations},
                                      {"low", &ensemble.band.low},
                                      {"median", &ensemble.band.median},
                                      {"high", &ensemble.band.high},
                                      {"predicted", &ensemble.prediction.eigenvalues}}) {
      setting[key] = std::vector(values->begin(), values->begin() + ensemble.cosine_content.cols());
    }
    json["settings"].push_back(std::move(setting));
  }
  return dump(json);
}

void save(ResultFolder& folder, const SweepResult& result) {
  write_table(folder.stage("members.csv"), result,
              "repeat,component,eigenvalue,explained_variance_ratio,cosine_content",
              add_member_rows);
  write_table(folder.stage("summary.csv"), result,
              "component,mean,deviation,low,median,high,predicted,asymptotic", add_summary_rows);
  for (std::size_t setting = 0; setting < result.ensembles.size(); ++setting) {
    write_npy(folder.stage(fmt::format("eigenvalues_{}.npy", setting)),
              result.ensembles[setting].eigenvalues.view());
  }
  stage_report(folder, page_of(result));
  publish(folder, result);
}

}  // namespace gramscope
