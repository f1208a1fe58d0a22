// What every computing command sets up before its work, and does with its result.
#pragma once

#include <optional>
#include <set>

#include "cli/commands.hpp"
#include "cli/progress.hpp"

namespace gramscope::cli {

enum class Reach {
  own_contexts,  ///< One process, whose work opens the devices itself.
  one_process,
  ranks,
  ranks_and_restart,
};

class Run {
 public:
  Run(const CommonArguments& common, Reach reach, std::vector<std::filesystem::path> inputs,
      std::vector<std::string> outputs);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  Context& context() { return context_.value(); }
  /// For `Reach::own_contexts`, which has no `context`.
  const ContextOptions& options() const { return options_; }
  /// Only rank 0 has a folder, and none in a dry run.
  ResultFolder* folder() { return folder_ ? &*folder_ : nullptr; }

  /// Checks now that these further files can be written.
  void expect(const std::vector<std::string>& outputs) {
    if (folder_) folder_->expect({}, outputs);
  }

  /// Whether a resumed job that reads these files has finished already, which it then says. Every
  /// rank asks.
  bool is_done(const std::vector<std::string>& files);

  /// What a dry run does in place of the work.
  void show(Plan plan);

  template <class Result>
  void deliver(const Result& result) {
    if (!leads_) return;
    check_not_stopped();
    if (folder_) save(*folder_, result);
    if (common_.json) {
      conclude(folder_ ? folder_->published() : to_json(result), result.run);
    } else {
      conclude(common_.quiet ? "" : summary(result), result.run);
    }
  }

 private:
  void open_context();
  void open_folder(std::vector<std::filesystem::path> inputs, std::vector<std::string> outputs);
  void check_not_stopped();
  /// Says each warning once, on standard error.
  void warn(const std::string& text);
  void print(const std::string& text);
  void conclude(const std::string& text, const RunInfo& run);

  const CommonArguments& common_;
  ContextOptions options_;
  bool leads_ = true;
  std::filesystem::path state_;
  std::set<std::string> warned_;
  ProgressDisplay display_;
  std::optional<Context> context_;
  std::optional<ResultFolder> folder_;
};

}  // namespace gramscope::cli
