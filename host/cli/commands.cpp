#include "cli/commands.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <optional>

#include "cli/interrupt.hpp"
#include "cli/mixture_class.hpp"
#include "cli/progress.hpp"

namespace gramscope::cli {
namespace {

/// What every computing command sets up before its work, and does with its result.
class Run {
 public:
  Run(const CommonArguments& common, std::vector<std::filesystem::path> inputs,
      std::vector<std::string> outputs)
      : common_(common), context_(context_options()) {
    if (common.out.empty()) return;
    folder_.emplace(common.out, FolderOptions{common.force, std::move(inputs), std::move(outputs)});
    set_interrupt_clean_up([this] { folder_->discard(); });
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() { set_interrupt_clean_up({}); }

  Context& context() { return context_; }
  ResultFolder& folder() { return folder_.value(); }

  template <class Result>
  void deliver(const Result& result) {
    display_.clear();
    if (pending_interrupt() != 0) throw Error(ErrorKind::interrupted, "interrupted");
    if (folder_) save(*folder_, result);
    if (common_.json) {
      fmt::print("{}", folder_ ? folder_->published() : to_json(result));
    } else if (!common_.quiet) {
      fmt::print("{}", summary(result));
      if (folder_) fmt::print("Results are in {}\n", common_.out);
    }
    if (std::fflush(stdout) != 0) {
      throw Error(ErrorKind::write_failed, "cannot write to standard output");
    }
    for (const std::string& warning : result.run.warnings) {
      fmt::print(stderr, "gramscope: warning: {}\n", warning);
    }
  }

 private:
  ContextOptions context_options() {
    ContextOptions options = common_.context;
    options.adopt_device = true;
    options.progress = [this](const Progress& progress) {
      if (!common_.quiet) display_.update(progress);
      return pending_interrupt() == 0;
    };
    return options;
  }

  const CommonArguments& common_;
  ProgressDisplay display_;
  Context context_;
  std::optional<ResultFolder> folder_;
};

ElementType stored_type(Precision precision) {
  return precision == Precision::float64 ? ElementType::float64 : ElementType::float32;
}

/// A report gets its band unasked where that takes a moment.
Index default_band_draws(const Walk& walk) {
  return walk.steps <= 300 && wishart_applies(walk) ? 39 : 0;
}

}  // namespace

void run_simulate(const CommonArguments& common, const SimulateArguments& arguments) {
  Walk walk = arguments.walk;
  std::vector<std::filesystem::path> inputs;
  apply(arguments.settings, walk, inputs);
  PcaOptions options = arguments.options;
  options.band_draws = arguments.band.value_or(common.out.empty() ? 0 : default_band_draws(walk));
  Run run(common, inputs, {"eigenvalues.npy", "scores.npy", "report.html"});
  // First, since it is what a full disk or the wishart method refuses.
  if (arguments.save_trajectory) {
    save_trajectory(run.context(), walk, run.folder().stage("trajectory.npy"),
                    stored_type(options.precision));
  }
  run.deliver(simulate(run.context(), walk, options));
}

void run_regression(const CommonArguments& common, const RegressionArguments& arguments) {
  Run run(common, {}, {"eigenvalues.npy", "scores.npy", "report.html"});
  run.deliver(train_regression(run.context(), arguments.regression, arguments.options));
}

void run_reproduce(const CommonArguments& common, const ReproduceOptions& options) {
  Run run(common, {}, {"report.html"});
  const Reproduction result = reproduce(run.context(), options);
  run.deliver(result);
  const auto failures =
      std::ranges::count_if(result.checks, [](const Check& check) { return !check.passed(); });
  if (failures > 0) {
    throw Error(ErrorKind::failed, fmt::format("{} of {} values are outside their tolerance",
                                               failures, result.checks.size()));
  }
}

void run_pca(const CommonArguments& common, const PcaArguments& arguments) {
  const std::vector<std::filesystem::path> inputs(arguments.inputs.begin(), arguments.inputs.end());
  Run run(common, inputs, {"eigenvalues.npy", "scores.npy", "report.html"});
  const auto source = open_run(inputs, arguments.reading);
  const PcaResult result = pca(run.context(), *source, arguments.options);
  if (arguments.save_directions) save_directions(run.folder(), run.context(), *source, result);
  run.deliver(result);
}

void run_kernel(const CommonArguments& common, const KernelArguments& arguments) {
  std::vector<Activation> activations(arguments.activations.size());
  std::ranges::transform(arguments.activations, activations.begin(), Activation::parse);
  Run run(common, {arguments.input, arguments.against}, {"kernel.npy"});
  const auto data = open_matrix(arguments.input, arguments.reading);
  const auto against =
      arguments.against.empty() ? nullptr : open_matrix(arguments.against, arguments.reading);
  run.deliver(kernel(run.context(), *data, against.get(), activations, arguments.options));
}

void run_cluster(const CommonArguments& common, const ClusterArguments& arguments) {
  ClusterOptions options = arguments.options;
  if (arguments.activation != "auto") options.activation = Activation::parse(arguments.activation);
  Run run(common, {arguments.input, arguments.labels},
          {"labels.npy", "rows.npy", "eigenvalues.npy", "eigenvectors.npy", "report.html"});
  const auto data = open_matrix(arguments.input, arguments.reading);
  const Labels labels = arguments.labels.empty() ? Labels{data->labels(), {}}
                                                 : read_labels(arguments.labels, data->rows());
  options.labels = labels.values;
  ClusterResult result = cluster(run.context(), *data, options);
  result.run.notes.insert(result.run.notes.end(), labels.notes.begin(), labels.notes.end());
  run.deliver(result);
}

void run_mixture(const CommonArguments& common, const MixtureArguments& arguments) {
  Mixture mixture = arguments.mixture;
  std::vector<std::filesystem::path> inputs;
  for (const std::string& text : arguments.classes) {
    mixture.classes.push_back(parse_mixture_class(text, mixture.dims, inputs));
  }
  Run run(common, inputs, {"data.npy", "labels.npy"});
  run.deliver(draw_mixture(run.context(), mixture));
}

void run_doctor() {
  bool failed = false;
  for (const Finding& finding : diagnose()) {
    fmt::print("{:<13} {}\n", finding.subject, finding.text);
    failed = failed || finding.failed;
  }
  if (failed) throw Error(ErrorKind::failed, "a backend failed its check");
}

}  // namespace gramscope::cli
