// Opening a training run: finding its checkpoints, and choosing a window of them.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "backend/array.hpp"
#include "core/text.hpp"
#include "io/checkpoints/checkpoint.hpp"
#include "io/checkpoints/discovery.hpp"
#include "io/checkpoints/file_names.hpp"
#include "io/checkpoints/source.hpp"
#include "io/checkpoints/unread_formats.hpp"
#include "io/training_log.hpp"

namespace gramscope {
namespace {

using namespace detail;
namespace fs = std::filesystem;

/// The rows that `range` and `every` choose. Without `steps`, a row's step is its number.
std::vector<Index> choose_rows(Index rows, const std::vector<Index>& steps,
                               const RunOptions& options) {
  const auto step_of = [&](Index row) {
    return static_cast<double>(steps.empty() ? row : steps[row]);
  };
  const auto bound = [&](std::string_view text, double open) {
    if (text.empty() || rows == 0) return open;
    const bool percent = text.ends_with('%');
    double value = -1;
    const char* begin = text.data();
    const char* end = begin + text.size() - (percent ? 1 : 0);
    if (std::from_chars(begin, end, value).ptr != end || !(value >= 0) ||
        (percent && value > 100)) {
      reject("{} is no end of a range; write FIRST:LAST in steps, or such as 25%:75%", quote(text));
    }
    return percent ? step_of(std::llround(value / 100 * static_cast<double>(rows - 1))) : value;
  };
  const std::string_view range = options.range.empty() ? ":" : std::string_view(options.range);
  const std::size_t colon = range.find(':');
  if (colon == std::string_view::npos)
    reject("the range {} needs a colon, as in FIRST:LAST", quote(range));
  if (options.every < 1) reject("every must be at least 1, not {}", options.every);
  const double first = bound(range.substr(0, colon), 0);
  const double last = bound(range.substr(colon + 1), INFINITY);
  std::vector<Index> chosen;
  for (Index row = 0, within = 0; row < rows; ++row) {
    if (step_of(row) >= first && step_of(row) <= last && within++ % options.every == 0)
      chosen.push_back(row);
  }
  if (chosen.size() < 2 && rows >= 2) {
    reject("the range and stride leave {}, but PCA needs two; the {} run from {} to {}",
           counted(std::ssize(chosen), "row"), steps.empty() ? "rows" : "steps", step_of(0),
           step_of(rows - 1));
  }
  return chosen;
}

/// Some rows of a matrix, with their numbers as steps unless it has its own.
class Window : public Source {
 public:
  Window(std::unique_ptr<Source> whole, const RunOptions& options)
      : whole_(std::move(whole)), rows_(choose_rows(whole_->rows(), whole_->steps(), options)) {}

  Index rows() const override { return std::ssize(rows_); }
  Index cols() const override { return whole_->cols(); }
  ElementType type() const override { return whole_->type(); }
  std::string name() const override { return whole_->name(); }
  std::string locate(Index row, Index col) const override {
    return whole_->locate(rows_[row], col);
  }
  std::string row_name(Index row) const override { return whole_->row_name(rows_[row]); }
  std::vector<std::string> notes() const override { return whole_->notes(); }
  std::vector<std::string> warnings() const override { return whole_->warnings(); }
  std::vector<std::string> files() const override { return whole_->files(); }
  void check_unchanged() const override { whole_->check_unchanged(); }
  bool seeks_quickly() const override { return whole_->seeks_quickly(); }
  std::vector<Index> steps() const override {
    const std::vector<Index> all = whole_->steps();
    std::vector<Index> chosen = rows_;
    for (Index& row : chosen) row = all.empty() ? row : all[row];
    return chosen;
  }
  std::vector<double> squared_norms() const override {
    const std::vector<double> all = whole_->squared_norms();
    std::vector<double> chosen(all.empty() ? 0 : rows_.size());
    for (std::size_t at = 0; at < chosen.size(); ++at) chosen[at] = all[rows_[at]];
    return chosen;
  }
  void read(Index first_row, Index first_col, MatrixView out) const override {
    const Index together = rows_.back() - rows_.front() + 1 == rows() ? out.rows : 1;
    for (Index row = 0; row < out.rows; row += together) {
      whole_->read(rows_[first_row + row], first_col, rows_of(out, row, together));
    }
  }

 private:
  std::unique_ptr<Source> whole_;
  std::vector<Index> rows_;
};

std::unique_ptr<Source> open_rows(const std::vector<fs::path>& inputs, const RunOptions& options) {
  if (inputs.empty()) reject("there is no input");
  if (inputs.size() == 1 && !is_folder(inputs[0])) {
    reject_unread_format(inputs[0]);
    if (is_model_file(inputs[0])) {
      reject(
          "{} is one checkpoint, but PCA needs at least two; give the folder that holds them all",
          inputs[0].string());
    }
    if (!options.include.empty() || !options.exclude.empty() || !options.weights.empty())
      reject("{} is a matrix, so it has no tensors to choose", inputs[0].string());
    std::unique_ptr<Source> matrix = open_matrix(inputs[0], options.text);
    if (options.range.empty() && options.every == 1) return matrix;
    return std::make_unique<Window>(std::move(matrix), options);
  }
  const CheckpointSeries all = find_checkpoints(inputs, options.weights);
  std::vector<Index> steps;
  for (const Checkpoint& checkpoint : all.checkpoints) {
    if (all.has_steps) steps.push_back(checkpoint.step);
  }
  CheckpointSeries window{{}, all.has_steps, all.notes};
  for (const Index row : choose_rows(std::ssize(all.checkpoints), steps, options))
    window.checkpoints.push_back(all.checkpoints[row]);
  TrainingLog log = options.log.empty()
                        ? find_trainer_state(all.checkpoints.back().place, window.notes)
                        : TrainingLog();
  std::unique_ptr<Source> source =
      open_checkpoints(inputs.size() == 1 ? inputs[0].string() : "the listed checkpoints",
                       std::move(window), options);
  source->training_log = std::move(log);
  return source;
}

}  // namespace

std::unique_ptr<Source> open_run(const std::vector<fs::path>& inputs, const RunOptions& options) {
  std::unique_ptr<Source> source = open_rows(inputs, options);
  source->opened_with = options;
  if (!options.log.empty()) source->training_log = read_training_log(*open_file(options.log));
  return source;
}

}  // namespace gramscope
