#pragma once

#include "io/output_file.hpp"
#include "report/page.hpp"

namespace gramscope::detail {

/// Stages report.html, and each figure as an SVG file of its own.
inline void stage_report(ResultFolder& folder, const Page& page) {
  write_file(folder.stage("report.html"), page.html());
  for (const auto& [name, svg] : page.figures()) write_file(folder.stage(name + ".svg"), svg);
}

}  // namespace gramscope::detail
