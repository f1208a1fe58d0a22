// Zip archives, with ZIP64, as .npz and PyTorch files are.
#pragma once

#include <string>
#include <vector>

#include "io/tensor.hpp"

namespace gramscope::detail {

struct ZipMember {
  std::string name;
  SharedBytes bytes;  ///< Named "archive:member", without a ".npy" at the end.
  bool deflated = false;
  Index offset = 0;  ///< Of its data in the archive.
  /// The archive as bytes that verify this member, where it is stored with a checksum.
  SharedBytes verified_archive = {};
};

/// Points a validated tensor of the member at bytes that thousands of checkpoints can hold at once:
/// the archive's own where it is stored, and a stream where it is deflated and read in order.
void locate_in_archive(ZipMember& member, const SharedBytes& archive, Tensor& tensor);

/// A stretch of other bytes.
SharedBytes slice_of(std::string name, SharedBytes whole, Index offset, Index size);

bool is_zip(const Bytes& bytes);

/// Throws `invalid_input` for a damaged archive, or one that is encrypted or not deflated or
/// stored. A member's checksum is verified once all of it has been read.
std::vector<ZipMember> read_zip(const SharedBytes& archive);

}  // namespace gramscope::detail
