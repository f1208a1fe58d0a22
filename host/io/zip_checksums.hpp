// Verifies the CRC-32 of a zip archive's stored members from the reads that happen anyway.
#pragma once

#include <vector>

#include "io/inflate.hpp"

namespace gramscope::detail {

/// The same bytes. Reads may come in any order, from several threads, and may overlap. The one that
/// completes a member whose checksum is wrong throws `invalid_input`, as do later reads of it.
/// `release_buffers` forgets reads from the middle of a member, such as a sample's.
SharedBytes verifying(SharedBytes archive, std::vector<Extent> members);

}  // namespace gramscope::detail
