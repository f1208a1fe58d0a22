#include "report/run_text.hpp"

#include "core/text.hpp"

namespace gramscope::detail {

std::string wrapped(std::string paragraph) {
  constexpr std::size_t kWidth = 100;
  for (std::size_t start = 0; paragraph.size() - start > kWidth;) {
    const std::size_t space = paragraph.rfind(' ', start + kWidth);
    if (space == std::string::npos || space < start) break;
    paragraph[space] = '\n';
    start = space + 1;
  }
  return paragraph + "\n";
}

std::string describe_run(const RunInfo& run) {
  std::string text = "\n";
  for (const std::string& note : run.notes) text += "Note: " + note + ".\n";
  std::string stages;
  double total = 0;
  for (const Timing& timing : run.timings) {
    stages += fmt::format("{}{} {:.2f}", stages.empty() ? "" : ", ", timing.stage, timing.seconds);
    total += timing.seconds;
  }
  return text + fmt::format("Ran on {} with {} in {:.2f} s ({}).\n", run.device,
                            counted(run.threads, "thread"), total, stages);
}

}  // namespace gramscope::detail
