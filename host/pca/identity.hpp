#pragma once

#include "distributed/identity.hpp"

namespace gramscope::detail {

Identity identity_of(const Source& source, const PcaOptions& options, const Traits& device);

}  // namespace gramscope::detail
