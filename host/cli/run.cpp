#include "cli/run.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "cli/interrupt.hpp"
#include "cli/ranks.hpp"

namespace gramscope::cli {

Run::Run(const CommonArguments& common, Reach reach, std::vector<std::filesystem::path> inputs,
         std::vector<std::string> outputs)
    : common_(common), options_(common.context) {
  options_.team = join_ranks();
  if ((reach == Reach::one_process || reach == Reach::own_contexts) && options_.team.size > 1) {
    throw Error(ErrorKind::invalid_input,
                "only simulate, pca, compare and cluster run on several ranks");
  }
  leads_ = options_.team.rank == 0;
  options_.adopt_device = true;
  options_.progress = [this](const Progress& progress) {
    if (leads_ && !common_.quiet) display_.update(progress);
    return !must_stop();
  };
  const bool writes = !common.out.empty() && !common.dry_run;
  if (writes && reach == Reach::ranks_and_restart) {
    options_.restart.file = state_ = std::filesystem::path(common.out) / "restart.state";
    options_.restart.request = take_save_request;
    options_.restart.on_failure = [this](const std::string& message) { warn(message); };
    save_on_termination();
  }
  // A bad device is found before a folder is touched.
  if (reach != Reach::own_contexts) open_context();
  if (writes && leads_) open_folder(std::move(inputs), std::move(outputs));
}

Run::~Run() { set_interrupt_clean_up({}); }

void Run::open_context() {
  context_ =
      common_.machine.empty() ? Context(options_) : planning_context(common_.machine, options_);
}

void Run::open_folder(std::vector<std::filesystem::path> inputs, std::vector<std::string> outputs) {
  const bool resume = common_.context.restart.resume;
  folder_.emplace(common_.out, FolderOptions{common_.force, std::move(inputs), std::move(outputs),
                                             resume, state_.filename()});
  if (std::error_code error; !common_.force && !resume && std::filesystem::exists(state_, error)) {
    throw Error(ErrorKind::unusable_path,
                fmt::format("{} holds a run that is not finished; --resume goes on with it, and "
                            "--force starts again",
                            common_.out));
  }
  set_interrupt_clean_up([this] { folder_->discard(); });
}

bool Run::is_done(const std::vector<std::string>& files) {
  double done = folder_ && folder_->holds_results_of(common_.job(), files) ? 1 : 0;
  if (options_.team.size > 1) options_.team.sum({&done, 1});
  if (done == 0 || !folder_) return done != 0;
  // A kill just after the results were published leaves their state. A later one is another job's.
  namespace fs = std::filesystem;
  if (std::error_code error; fs::last_write_time(state_, error) <=
                             fs::last_write_time(state_.parent_path() / "result.json"))
    fs::remove(state_, error);
  if (common_.json) {
    print(folder_->published());
  } else if (!common_.quiet) {
    print("This job has finished already. Results are in " + detail::escape_controls(common_.out) +
          "\n");
  }
  return true;
}

void Run::show(Plan plan) {
  if (!common_.machine.empty())
    plan.notes.emplace_back("this plan is for the benchmark's machine, at its measured rates");
  print(common_.json ? to_json(plan) : summary(plan));
}

void Run::check_not_stopped() {
  display_.clear();
  if (must_stop()) throw Error(ErrorKind::interrupted, "interrupted");
}

void Run::warn(const std::string& text) {
  const auto [line, is_new] = warned_.insert(detail::escape_controls(text));
  if (!is_new) return;
  display_.clear();
  // A log on the full disk must not end the job.
  std::fprintf(stderr, "gramscope: warning: %s\n", line->c_str());
}

void Run::print(const std::string& text) {
  display_.clear();
  if (leads_ && (std::fwrite(text.data(), 1, text.size(), stdout) < text.size() ||
                 std::fflush(stdout) != 0)) {
    throw Error(ErrorKind::write_failed, "cannot write to standard output");
  }
}

void Run::conclude(const std::string& text, const RunInfo& run) {
  if (std::error_code ignored; !state_.empty()) std::filesystem::remove(state_, ignored);
  print(folder_ && !common_.json && !common_.quiet
            ? text + "Results are in " + detail::escape_controls(common_.out) + "\n"
            : text);
  for (const std::string& warning : run.warnings) warn(warning);
}

}  // namespace gramscope::cli
