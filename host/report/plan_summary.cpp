// What a dry run prints.
#include <numeric>

#include "core/options.hpp"
#include "core/text.hpp"
#include "gramscope/results.hpp"
#include "report/run_text.hpp"
#include "report/table.hpp"

namespace gramscope {
namespace {

using namespace detail;

std::string format_duration(double seconds) {
  constexpr double kMinute = 60, kHour = 3600, kDay = 86'400;
  if (seconds < 1.5 * kMinute) return fmt::format("{:.2g} s", seconds);
  if (seconds < 1.5 * kHour) return fmt::format("{:.2g} minutes", seconds / kMinute);
  if (seconds < 2 * kDay) return fmt::format("{:.2g} hours", seconds / kHour);
  return fmt::format("{:.0f} days", seconds / kDay);
}

Table steps_of_plan(const Plan& plan) {
  Table table{{"", ""}, {}, 2};
  const auto add = [&](const char* subject, std::string text) {
    table.rows.push_back({subject, std::move(text)});
  };
  add("ranks", fmt::format("{}, this one on {} with {}", plan.ranks, plan.device,
                           counted(plan.threads, "thread")));
  add("precision", name_of(plan.precision));
  for (const Pass& pass : plan.passes) {
    add("pass", fmt::format("{} in {}, by {} of {} × {}", pass.work, pass.product,
                            format_count(pass.panels), format_count(pass.panel_rows),
                            format_count(pass.panel_cols)));
  }
  if (!plan.fallback.empty())
    add("fallback", "the sum again in " + plan.fallback + ", if the bound cannot be shown");
  if (!plan.solver.empty()) add("solver", plan.solver);
  add("memory", fmt::format("about {} for each rank{}", format_bytes(plan.memory),
                            plan.host_memory == plan.memory
                                ? ""
                                : ", and " + format_bytes(plan.host_memory) + " on its host"));
  if (plan.read_bytes > 0) add("reading", format_bytes(plan.read_bytes));
  add("operations", fmt::format("{:.3g} in all, {:.3g} for each rank", plan.operations,
                                plan.operations / (plan.traffic > 0 ? plan.ranks : 1)));
  add("reduction", plan.traffic > 0 ? format_bytes(plan.traffic) + " among several ranks"
                                    : "none; ranks cannot share it");
  add("time", "about " + format_duration(plan.seconds));
  return table;
}

/// Nothing for a plain matrix.
std::string describe_choice(const PlannedInput& input) {
  if (input.row_names.empty() && input.parts.size() < 2) return "";
  Table tensors{{"tensor", "shape", "parameters"}, {}, 2};
  for (const Part& part : input.parts) {
    std::string shape;
    for (const Index size : part.shape) shape += (shape.empty() ? "" : " × ") + format_count(size);
    const Index count =
        std::reduce(part.shape.begin(), part.shape.end(), Index{1}, std::multiplies());
    tensors.rows.push_back({part.name, shape, format_count(count)});
  }
  Table order{{"checkpoint", input.steps.empty() ? "row" : "step"}};
  for (Index row = 0; row < std::ssize(input.row_names); ++row) {
    order.rows.push_back(
        {input.row_names[row], std::to_string(input.steps.empty() ? row : input.steps[row])});
  }
  return fmt::format("\nFrom {}:\n{}{}", escape_controls(input.name), text_of(tensors),
                     order.rows.empty() ? "" : "\n" + text_of(order));
}

}  // namespace

std::string summary(const Plan& plan) {
  std::string text = "Plan for " + plan.work + "\n" + text_of(steps_of_plan(plan));
  for (const PlannedInput& input : plan.inputs) text += describe_choice(input);
  if (!plan.notes.empty() || !plan.warnings.empty()) text += "\n";
  for (const std::string& note : plan.notes) text += wrapped("Note: " + note + ".");
  for (const std::string& warning : plan.warnings) text += wrapped("Warning: " + warning + ".");
  return text;
}

}  // namespace gramscope
