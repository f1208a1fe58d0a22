#pragma once

#include "io/output_file.hpp"
#include "report/page.hpp"

namespace gramscope::detail {

/// Stages report.html, and each figure as an SVG file of its own.
inline void stage_report(ResultFolder& folder, const Page& page) {
  write_file(folder.stage("report.html"), page.html());
  for (const auto& [name, svg] : page.figures()) write_file(folder.stage(name + ".svg"), svg);
}

/// Ends a `save`, unless that would remove a file that the result was made from.
template <class Result>
void publish(ResultFolder& folder, const Result& result) {
  folder.expect(result.run.inputs);
  folder.publish(to_json(result));
}

}  // namespace gramscope::detail
