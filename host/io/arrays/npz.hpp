// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include "io/zip.hpp"

namespace gramscope::detail {

/// The members that are arrays, named by their keys.
std::vector<ZipMember> npz_arrays(std::vector<ZipMember> members);

/// The .npy bytes under `key`, or of the only array if it is empty, for reading in any order.
SharedBytes npz_array(const SharedBytes& archive, const std::string& key);

}  // namespace gramscope::detail
