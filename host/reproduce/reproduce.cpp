// Runs the experiments, and writes their gallery.
#include "gramscope/reproduce.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include "core/job.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "report/run_text.hpp"
#include "reproduce/data_sets.hpp"
#include "reproduce/experiment.hpp"
#include "results/report_files.hpp"
#include "results/result_json.hpp"

namespace gramscope {
namespace {

using namespace detail;

struct Experiment {
  const char* name;
  const char* title;
  void (*run)(ExperimentContext&);
  std::string ReproduceOptions::* data = nullptr;
  const char* option = "";
  const char* source = "";
};

constexpr std::array<Experiment, 18> kExperiments{{
    {"figure1", "Paper 1, figure 1: a walk projects to Lissajous curves", lissajous_curves},
    {"figure2", "Paper 1, figure 2: walks in a potential", confined_walks},
    {"figure5", "Paper 1, figure 5: explained variance", explained_variance},
    {"figure6", "Paper 1, figure 6: the scores are cosines", cosine_scores},
    {"figure7", "Paper 1, figure 7: noise with a random covariance", anisotropic_spectrum},
    {"figure8", "Paper 1, figure 8: its curves", anisotropic_curves},
    {"figure9", "Paper 1, figure 9: momentum", momentum_spectra},
    {"figure10", "Paper 1, figure 10: iterate averages", iterate_averages},
    {"figure11", "Paper 1, figure 11: curves in a potential", confined_curves},
    {"figure14", "Paper 1, figure 14: a regression's steps decay", regression_steps},
    {"figure15", "Paper 1, figure 15: the regression beside a decayed walk", regression_curves},
    {"classifier", "Paper 1, figures 3, 4 and 12: a linear classifier", linear_classifier,
     &ReproduceOptions::images, "images",
     "the binary version of CIFAR-10 (https://www.cs.toronto.edu/~kriz/cifar.html), "
     "or any IDX data "
     "set, such as Debian's dataset-fashion-mnist"},
    {"formulas", "Paper 2: both tables of formulas", formula_tables},
    {"mixture", "Paper 2: four Gaussian classes", four_classes},
    {"equivalent", "Paper 2: the kernel against its asymptotic equivalent", asymptotic_equivalent},
    {"accuracy", "Beyond the papers: predicted against measured accuracy", predicted_accuracy},
    {"mnist", "Paper 2: MNIST, 6 against 8", mnist_clusters, &ReproduceOptions::mnist, "mnist",
     "a folder of MNIST's IDX files (http://yann.lecun.com/exdb/mnist/, or "
     "torchvision's download)"},
    {"eeg", "Paper 2: EEG, set B against set E", eeg_clusters, &ReproduceOptions::eeg, "eeg",
     "a folder with O.zip and S.zip unpacked, the Bonn recordings of Andrzejak et al., "
     "2001 "
     "(https://www.upf.edu/web/ntsa/downloads)"},
}};

bool is_wanted(const Experiment& experiment, const ReproduceOptions& options) {
  return options.names.empty() || std::ranges::count(options.names, experiment.name) > 0;
}

void check_options(const ReproduceOptions& options) {
  const std::vector<std::string> known = experiment_names();
  for (const std::string& name : options.names) {
    if (std::ranges::count(known, name) == 0)
      reject("there is no experiment {}; there are {}", quote(name), listing(known, known.size()));
  }
  // Reading takes a second, and a wrong folder should not show only after minutes of work.
  for (const Experiment& experiment : kExperiments) {
    if (experiment.data == nullptr || (options.*experiment.data).empty() ||
        !is_wanted(experiment, options))
      continue;
    if (experiment.data == &ReproduceOptions::eeg) {
      read_eeg(options.eeg);
    } else {
      read_images(options.*experiment.data);
    }
  }
}

Table table_of(const std::vector<Check>& checks) {
  const auto number = [](std::optional<double> value) {
    return value ? fmt::format("{:.4g}", *value) : "-";
  };
  Table table{
      {"Experiment", "Quantity", "Published", "Predicted", "Measured", "Accepted", "Outcome"},
      {},
      2};
  for (const Check& check : checks) {
    const bool narrow = number(check.low) == number(check.high);
    table.rows.push_back({check.experiment, check.quantity, number(check.published),
                          number(check.predicted), number(check.measured),
                          narrow ? fmt::format("within {:.1g}", (check.high - check.low) / 2)
                                 : number(check.low) + " to " + number(check.high),
                          check.passed() ? "ok" : "FAILED"});
  }
  return table;
}

std::vector<std::string> finding_of(const Reproduction& result) {
  std::vector<std::string> sentences{
      fmt::format("{} of {} lie within their tolerance{}.",
                  std::ranges::count_if(result.checks, &Check::passed),
                  counted(std::ssize(result.checks), "value"),
                  result.options.quick ? ", at smaller sizes than the papers'" : "")};
  for (const auto& [name, reason] : result.skipped)
    sentences.push_back(fmt::format("Skipped {}: {}.", name, reason));
  return sentences;
}

}  // namespace

std::vector<std::string> experiment_names() {
  std::vector<std::string> names(kExperiments.size());
  std::ranges::transform(kExperiments, names.begin(), &Experiment::name);
  return names;
}

Reproduction reproduce(Context& context, const ReproduceOptions& options) {
  check_options(options);
  const auto gallery = std::make_shared<Page>("");
  Reproduction result{options, {}, {}, Job(context).finish(), gallery};
  ExperimentContext lab{context, options, *gallery};
  for (const Experiment& experiment : kExperiments) {
    if (!is_wanted(experiment, options)) continue;
    if (experiment.data != nullptr && (options.*experiment.data).empty()) {
      result.skipped.push_back(
          {experiment.name,
           fmt::format("give {} {}", option::folder(experiment.option), experiment.source)});
      continue;
    }
    const auto start = std::chrono::steady_clock::now();
    lab.experiment = experiment.name;
    gallery->heading(experiment.title);
    experiment.run(lab);
    result.run.timings.push_back(
        {experiment.name,
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()});
  }
  result.checks = std::move(lab.checks);
  return result;
}

std::string to_json(const Reproduction& result) {
  Json options;
  options["names"] = result.options.names;
  options["quick"] = result.options.quick;
  options["seed"] = result.options.seed;
  options["images"] = own_name(result.options.images);
  options["mnist"] = own_name(result.options.mnist);
  options["eeg"] = own_name(result.options.eeg);
  Json json = result_head("reproduce", options, result.run);
  json["passed"] = std::ranges::all_of(result.checks, &Check::passed);
  json["checks"] = json["skipped"] = Json::array();
  for (const Check& check : result.checks) {
    Json& entry = json["checks"].emplace_back();
    entry["experiment"] = check.experiment;
    entry["quantity"] = check.quantity;
    entry["published"] = or_null(check.published);
    entry["predicted"] = or_null(check.predicted);
    entry["measured"] = check.measured;
    entry["low"] = check.low;
    entry["high"] = check.high;
    entry["passed"] = check.passed();
  }
  for (const auto& [name, reason] : result.skipped) {
    Json& entry = json["skipped"].emplace_back();
    entry["name"] = name;
    entry["reason"] = reason;
  }
  return dump(json);
}

std::string summary(const Reproduction& result) {
  std::string text = text_of(table_of(result.checks)) + "\n";
  for (const std::string& sentence : finding_of(result)) text += wrapped(sentence);
  return text + describe_run(result.run);
}

void save(ResultFolder& folder, const Reproduction& result) {
  Page page("Two papers, reproduced");
  std::vector<std::string> failures;
  for (const Check& check : result.checks) {
    if (!check.passed())
      failures.push_back(
          fmt::format("{}, {}: outside its tolerance", check.experiment, check.quantity));
  }
  page.finding(finding_of(result), failures);
  page.paragraph(
      "Paper 1 is Antognini and Sohl-Dickstein, PCA of high dimensional random walks with "
      "comparison to neural "
      "network training (2018). Paper 2 is Liao and Couillet, On the spectrum of random features "
      "maps of high "
      "dimensional data (2018). The table of values follows the figures.");
  if (result.gallery) page.append(*result.gallery);
  page.heading("Published, predicted and measured values");
  page.table(table_of(result.checks));
  page.footer(result.run);
  stage_report(folder, page);
  publish(folder, result);
}

}  // namespace gramscope
