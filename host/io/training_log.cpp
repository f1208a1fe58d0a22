#include "io/training_log.hpp"

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "io/text/encoding.hpp"
#include "io/text/grid.hpp"
#include "io/text/number.hpp"

namespace gramscope::detail {
namespace {

/// By step. A resumed run logs some steps again, and the later values count.
class LogEntries {
 public:
  void add(double step, double loss, double rate) {
    if (!std::isfinite(step) || !(std::isfinite(loss) || std::isfinite(rate))) return;
    auto& [known_loss, known_rate] = entries_.try_emplace(step, NAN, NAN).first->second;
    if (std::isfinite(loss)) known_loss = loss;
    if (std::isfinite(rate)) known_rate = rate;
  }

  TrainingLog finish(const std::string& name) const {
    if (entries_.empty()) reject("{} logs no loss and no learning rate", name);
    TrainingLog log;
    for (const auto& [step, values] : entries_) {
      log.steps.push_back(step);
      log.loss.push_back(values.first);
      log.learning_rate.push_back(values.second);
    }
    return log;
  }

 private:
  std::map<double, std::pair<double, double>> entries_;
};

TrainingLog read_trainer_state(std::string text, const std::string& name) {
  // Python writes these, which are not JSON. Each gets a value of the same length.
  for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
    for (auto at = text.find(word); at != std::string::npos; at = text.find(word, at))
      text.replace(at, word.size(), fmt::format("{:<{}}", "[]", word.size()));
  }
  const auto json = nlohmann::json::parse(text, nullptr, false);
  if (!json.is_object() || !json.contains("log_history"))
    reject("{} is damaged, or has no log_history", name);
  LogEntries entries;
  for (const nlohmann::json& entry : json["log_history"]) {
    const auto number = [&](const char* key) {
      const auto found = entry.find(key);
      return found != entry.end() && found->is_number() ? found->get<double>() : NAN;
    };
    entries.add(number("step"), number("loss"), number("learning_rate"));
  }
  return entries.finish(name);
}

/// The column with the first of these names, or else with a name that holds `piece`; or −1.
Index column_among(const Cells& header, std::initializer_list<std::string_view> names,
                   std::string_view piece) {
  for (const std::string_view name : names) {
    if (const auto found = std::ranges::find(header, name, lowercase); found != header.end())
      return found - header.begin();
  }
  const auto found = std::ranges::find_if(header, [&](std::string_view cell) {
    return lowercase(cell).find(piece) != std::string::npos;
  });
  return found == header.end() ? -1 : found - header.begin();
}

/// Loggers leave cells empty, and mix in text, so this asks less than the reader of matrices.
TrainingLog read_log_table(std::string text, const std::string& name) {
  const TextGrid grid(std::move(text), 0);
  std::vector<Line> lines = grid.comments();
  lines.insert(lines.end(), grid.lines().begin(), grid.lines().end());
  for (const Line& top : lines) {
    const Cells header = grid.cells(top);
    const Index step = column_among(
        header, {"step", "global_step", "_step", "steps", "iteration", "iter"}, "/global_step");
    const Index loss = column_among(header, {"loss", "train_loss", "train/loss"}, "loss");
    Index rate =
        column_among(header, {"learning_rate", "lr", "learning rate", "train/lr"}, "learning_rate");
    if (rate < 0) rate = column_among(header, {}, "lr-");
    if (step < 0 || (loss < 0 && rate < 0)) continue;
    LogEntries entries;
    for (const Line& line : grid.lines()) {
      const Cells cells = grid.cells(line);
      // R leaves out the name of its column of row names.
      const Index shift = cells.size() == header.size() + 1 && !cells.back().empty() ? 1 : 0;
      const auto number = [&](Index col, char mark) {
        if (col < 0 || col + shift >= std::ssize(cells)) return double{NAN};
        const std::string_view cell = cells[col + shift];
        if (col != step && !is_number(cell) && !is_missing(cell))
          reject("{}: line {}, column {}: {} is not a number", name, line.number,
                 quote(header[col]), quote(cell));
        return parse_number(cell, mark)
            .value_or(parse_number(cell, mark == '.' ? ',' : '.').value_or(NAN));
      };
      // A step is whole, so a mark in it groups thousands. In the others it is the decimal mark.
      const auto fraction = [&](Index col) {
        const bool comma = col >= 0 && col + shift < std::ssize(cells) &&
                           cells[col + shift].find('.') == std::string_view::npos;
        return number(col, comma ? ',' : '.');
      };
      const double at = number(step, grid.delimiter() == ';' ? ',' : '.');
      if (!std::isnan(at)) entries.add(at, fraction(loss), fraction(rate));
    }
    return entries.finish(name);
  }
  reject("{} needs a header with a column named step, and one named loss or lr", name);
}

}  // namespace

TrainingLog read_training_log(const Bytes& bytes) {
  std::string text = read_text(bytes);
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  const bool is_json = start != std::string::npos && text[start] == '{';
  return (is_json ? read_trainer_state : read_log_table)(std::move(text), bytes.name());
}

TrainingLog find_trainer_state(const std::filesystem::path& checkpoint,
                               std::vector<std::string>& notes) {
  for (const std::filesystem::path& folder : {checkpoint, checkpoint.parent_path()}) {
    const std::filesystem::path file = folder / "trainer_state.json";
    try {
      if (std::error_code error; std::filesystem::is_regular_file(file, error))
        return read_training_log(*open_file(file));
    } catch (const Error& error) {
      notes.push_back(std::string("the report has no loss curve: ") + error.what());
    }
  }
  return {};
}

}  // namespace gramscope::detail
