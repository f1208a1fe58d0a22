#pragma once

#include <string>

#include "gramscope/context.hpp"

namespace gramscope::detail {

/// Broken at spaces into lines of up to 100 bytes, each with its newline.
std::string wrapped(std::string paragraph);

/// The closing lines of every summary: the notes, the device and the time of each stage.
std::string describe_run(const RunInfo& run);

}  // namespace gramscope::detail
