#include "cli/commands.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <optional>

#include "cli/interrupt.hpp"
#include "cli/progress.hpp"

namespace gramscope::cli {
namespace {

/// What every computing command sets up before its work, and does with its result.
class Run {
 public:
  explicit Run(const CommonArguments& common, std::vector<std::filesystem::path> inputs = {})
      : common_(common), context_(context_options()) {
    if (common.out.empty()) return;
    folder_.emplace(common.out, FolderOptions{.force = common.force, .inputs = std::move(inputs)});
    set_interrupt_clean_up([this] { folder_->discard(); });
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() { set_interrupt_clean_up({}); }

  Context& context() { return context_; }
  std::filesystem::path stage(const std::string& name) { return folder_.value().stage(name); }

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

}  // namespace

void run_simulate(const CommonArguments& common, const SimulateArguments& arguments) {
  Run run(common);
  const auto trajectory = arguments.save_trajectory ? run.stage("trajectory.npy") : "";
  const SimulationResult result = simulate(run.context(), arguments.walk, arguments.options);
  if (arguments.save_trajectory) {
    save_trajectory(run.context(), arguments.walk, trajectory,
                    stored_type(arguments.options.precision));
  }
  run.deliver(result);
}

void run_pca(const CommonArguments& common, const PcaArguments& arguments) {
  Run run(common, {arguments.input});
  run.deliver(pca(run.context(), *open_matrix(arguments.input), arguments.options));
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
