#pragma once

#include <string>

#include "gramscope/context.hpp"

namespace gramscope::detail {

/// The closing lines of every summary: the notes, the device and the time of each stage.
std::string describe_run(const RunInfo& run);

}  // namespace gramscope::detail
