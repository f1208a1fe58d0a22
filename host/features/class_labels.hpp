// The labels that score a clustering, as people type them.
#pragma once

#include "core/log.hpp"
#include "gramscope/cluster.hpp"

namespace gramscope::detail {

/// The options with the accents of their labels and classes in one form. Labels that differ only in
/// letter case may be meant to, so they stay apart, with a warning that names them.
ClusterOptions with_composed_labels(ClusterOptions options, Log& log);

}  // namespace gramscope::detail
