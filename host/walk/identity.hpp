#pragma once

#include <span>

#include "distributed/identity.hpp"
#include "gramscope/walk.hpp"

namespace gramscope::detail {

Identity identity_of(const Walk& walk, const PcaOptions& options, const Traits& device);
Identity identity_of(std::span<const Walk> walks, Index repeats, const PcaOptions& options,
                     const Traits& device);

}  // namespace gramscope::detail
