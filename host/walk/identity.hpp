#pragma once

#include <span>

#include "distributed/identity.hpp"
#include "gramscope/walk.hpp"

namespace gramscope::detail {

Identity identity_of(const Walk& walk, const PcaOptions& options);
Identity identity_of(std::span<const Walk> walks, Index repeats, const PcaOptions& options);

}  // namespace gramscope::detail
