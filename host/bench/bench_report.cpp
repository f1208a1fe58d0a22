// A benchmark as a summary, a page and a result folder.
#include <cmath>

#include "bench/machine.hpp"
#include "bench/sizes.hpp"
#include "core/text.hpp"
#include "report/run_text.hpp"
#include "results/report_files.hpp"

namespace gramscope {
namespace {

using namespace detail;

/// Three digits, or all those before the point.
std::string three_digits(double value) {
  return value >= 999.5 ? format_count(std::llround(value)) : fmt::format("{:.3g}", value);
}

std::string format_call_time(double seconds) {
  return seconds < 0.9995 ? three_digits(1e3 * seconds) + " ms" : three_digits(seconds) + " s";
}

/// The GPU, where there is one, and then the CPU.
struct ShownDevice {
  const char* label;
  const DeviceLimits* limits;
  Scaling BenchJob::* scaling;
  int colour;
};

std::vector<ShownDevice> shown_devices(const BenchResult& result) {
  std::vector<ShownDevice> devices;
  if (result.gpu) devices.push_back({"GPU", &*result.gpu, &BenchJob::gpu, 0});
  devices.push_back({"CPU", &result.cpu, &BenchJob::cpu, 1});
  return devices;
}

std::vector<std::string> bench_finding(const BenchResult& result) {
  const std::string cpu = counted(result.run.threads, "thread") + " of " + result.cpu.device;
  std::vector<std::string> failed;
  for (const BenchJob& job : result.jobs) {
    if (!job.cpu.failures.empty() || !job.gpu.failures.empty()) failed.push_back(job.name);
  }
  return {result.gpu ? fmt::format("Measured {} against {}.", result.gpu->device, cpu)
                     : fmt::format("Measured {}. No GPU was measured.", cpu),
          failed.empty() ? "Every result passed its check."
                         : fmt::format("FAILED: {}; the warnings say why.", listing(failed))};
}

Table limits_table(const BenchResult& result) {
  const auto figure = [](double value, double unit) {
    return value > 0 ? three_digits(value / unit) : "-";
  };
  Table table{{"Device", "float64", "float32", "16-bit", "Copy", "Upload", "Start", "Free memory"}};
  for (const ShownDevice& device : shown_devices(result)) {
    const DeviceLimits& limits = *device.limits;
    table.rows.push_back({device.label, figure(limits.float64_rate, 1e12),
                          figure(limits.float32_rate, 1e12), figure(limits.half_rate, 1e12),
                          figure(limits.memory_bandwidth, 1e9),
                          figure(limits.transfer_bandwidth, 1e9),
                          limits.start_seconds > 0 ? format_call_time(limits.start_seconds) : "-",
                          format_bytes(limits.free_memory)});
  }
  return table;
}

Table times_table(const BenchResult& result, const ShownDevice& device) {
  Table table{{"Job", "Size", "Product", "Warm", "Cold", "TFLOP/s", "Of limit", "Error", "Check"},
              {},
              3,
              1};
  for (const BenchJob& job : result.jobs) {
    const auto& [measurements, failures] = job.*device.scaling;
    const char* check = failures.empty() ? "ok" : "FAILED";
    if (measurements.empty()) {
      table.rows.push_back({job.name, "-", "-", "-", "-", "-", "-", "-", check});
      continue;
    }
    const Measurement& last = measurements.back();
    table.rows.push_back(
        {job.name, describe_size(last.size) + (last.size == job.full_size ? "" : " *"),
         last.product, format_call_time(last.seconds), format_call_time(last.cold_seconds),
         three_digits(last.operations / last.seconds / 1e12),
         last.share_of_limit > 0 ? fmt::format("{:.1f}%", 100 * last.share_of_limit) : "-",
         std::isnan(last.error) ? "-" : fmt::format("{:.0e}", last.error), check});
  }
  return table;
}

Table speedup_table(const BenchResult& result) {
  const auto from = [](const std::optional<BenchSize>& size) {
    return size ? describe_size(*size) : "-";
  };
  Table table{{"Job", "Size", "Speed-up", "GPU wins warm from", "GPU wins cold from"}, {}, 2};
  for (const BenchJob& job : result.jobs) {
    const std::optional<Speedup>& speedup = job.speedup;
    if (!speedup) continue;
    table.rows.push_back({job.name, describe_size(speedup->size), three_digits(speedup->factor),
                          from(speedup->wins_warm_from), from(speedup->wins_cold_from)});
  }
  return table;
}

struct BenchSection {
  std::string title;
  Table table;
  std::string remark = {};
};

/// What the summary and the page both show.
std::vector<BenchSection> bench_sections(const BenchResult& result) {
  std::vector<BenchSection> sections{{"Limits, in TFLOP/s and GB/s", limits_table(result)}};
  for (const ShownDevice& device : shown_devices(result)) {
    const bool is_scaled = std::ranges::any_of(result.jobs, [&](const BenchJob& job) {
      const std::vector<Measurement>& all = (job.*device.scaling).measurements;
      return !all.empty() && all.back().size != job.full_size;
    });
    sections.push_back({"On " + device.limits->device, times_table(result, device),
                        is_scaled ? "* Below the job's full size." : ""});
  }
  if (result.gpu) {
    sections.push_back({"The GPU against the CPU", speedup_table(result),
                        "The size is the largest that both ran. A dash means that the GPU does not "
                        "win there. Cold times include CUDA's start and the input's upload."});
  }
  return sections;
}

Chart scaling_chart(const BenchResult& result, const BenchJob& job) {
  Chart chart{{"Operations", true}, {"Seconds", true}};
  const auto add = [&](const ShownDevice& device, const char* state, Mark mark,
                       double Measurement::* time) {
    Series line{fmt::format("{}{}", device.label, state), mark, device.colour};
    for (const Measurement& measured : (job.*device.scaling).measurements) {
      line.x.push_back(measured.operations);
      line.y.push_back(measured.*time);
    }
    chart.series.push_back({"", Mark::dots, device.colour, line.y, line.x});
    chart.series.push_back(std::move(line));
  };
  for (const ShownDevice& device : shown_devices(result)) {
    const bool is_gpu = device.scaling == &BenchJob::gpu;
    add(device, is_gpu ? ", warm" : "", Mark::line, &Measurement::seconds);
    if (is_gpu) add(device, ", cold", Mark::dashed, &Measurement::cold_seconds);
  }
  return chart;
}

Chart shares_chart(const BenchResult& result) {
  Chart chart{{.label = "Percent of the device's limit", .includes = {0, 100}}, {.label = "Job"}};
  for (const BenchJob& job : result.jobs) chart.y.names.push_back(job.name);
  chart.y.includes = {0.5, 0.5 - static_cast<double>(result.jobs.size())};
  for (const ShownDevice& device : shown_devices(result)) {
    Series& dots = chart.series.emplace_back(Series{device.label, Mark::dots, device.colour});
    for (std::size_t at = 0; at < result.jobs.size(); ++at) {
      const std::vector<Measurement>& all = (result.jobs[at].*device.scaling).measurements;
      if (all.empty() || all.back().share_of_limit == 0) continue;
      dots.x.push_back(100 * all.back().share_of_limit);
      dots.y.push_back(-static_cast<double>(at));
    }
  }
  return chart;
}

Page bench_page(const BenchResult& result) {
  Page page("Benchmark of " + result.run.device);
  page.finding(bench_finding(result), result.run.warnings);
  for (const auto& [title, table, remark] : bench_sections(result)) {
    page.heading(title);
    page.table(table);
    if (!remark.empty()) page.paragraph(remark);
  }
  page.heading("Charts");
  page.figure("shares", shares_chart(result),
              "Each job at its largest size. Its n²d operations are counted over the whole call.");
  for (const BenchJob& job : result.jobs) {
    if (job.cpu.measurements.empty() && job.gpu.measurements.empty()) continue;
    page.figure(
        job.name, scaling_chart(result, job),
        fmt::format("{}. Its full size is {}.", job.description, describe_size(job.full_size)));
  }
  page.footer(result.run);
  return page;
}

Json size_json(const std::optional<BenchSize>& size) {
  if (!size) return nullptr;
  return {{"rows", size->rows}, {"cols", size->cols}, {"repeats", size->repeats}};
}

Json scaling_json(const Scaling& scaling) {
  Json measurements = Json::array();
  for (const Measurement& measured : scaling.measurements) {
    Json stages = Json::object();
    for (const auto& [stage, seconds] : measured.stages) stages[stage] = seconds;
    measurements.push_back(
        {{"size", size_json(measured.size)},
         {"product", measured.product},
         {"operations", measured.operations},
         {"seconds", measured.seconds},
         {"cold_seconds", measured.cold_seconds},
         {"calls", measured.calls},
         {"stages", stages},
         {"tflops", measured.operations / measured.seconds / 1e12},
         {"share_of_limit", measured.share_of_limit > 0 ? Json(measured.share_of_limit) : Json()},
         {"error", measured.error},
         {"tolerance", measured.tolerance},
         {"passed", measured.passed()}});
  }
  return {{"measurements", measurements}, {"failures", scaling.failures}};
}

Json speedup_json(const std::optional<Speedup>& speedup) {
  if (!speedup) return nullptr;
  return {{"size", size_json(speedup->size)},
          {"factor", speedup->factor},
          {"wins_warm_from", size_json(speedup->wins_warm_from)},
          {"wins_cold_from", size_json(speedup->wins_cold_from)}};
}

}  // namespace

std::string to_json(const BenchResult& result) {
  const BenchOptions& options = result.options;
  Json json = result_head("bench",
                          {{"jobs", options.jobs},
                           {"quick", options.quick},
                           {"cpu_seconds", or_null(options.cpu_seconds)},
                           {"gpu_seconds", or_null(options.gpu_seconds)}},
                          result.run);
  json["passed"] = result.passed;
  json["machine"] = machine_json(result);
  json["jobs"] = Json::array();
  for (const BenchJob& job : result.jobs) {
    json["jobs"].push_back({{"name", job.name},
                            {"description", job.description},
                            {"full_size", size_json(job.full_size)},
                            {"cpu", scaling_json(job.cpu)},
                            {"gpu", result.gpu ? scaling_json(job.gpu) : Json()},
                            {"speedup", speedup_json(job.speedup)}});
  }
  return dump(json);
}

std::string to_html(const BenchResult& result) { return bench_page(result).html(); }

std::string summary(const BenchResult& result) {
  std::string text;
  for (const std::string& sentence : bench_finding(result)) text += wrapped(sentence);
  for (const auto& [title, table, remark] : bench_sections(result))
    text += "\n" + wrapped(title + ":") + text_of(table) + (remark.empty() ? "" : wrapped(remark));
  return text + describe_run(result.run);
}

void save(ResultFolder& folder, const BenchResult& result) {
  stage_report(folder, bench_page(result));
  publish(folder, result);
}

}  // namespace gramscope
