// Deflated data, which can be read only from its start.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "io/bytes.hpp"

namespace gramscope::detail {

inline constexpr std::string_view kGzipMagic = "\x1F\x8B";

/// Deflate cannot shrink anything by more.
inline constexpr Index kLargestRatio = 1032;

/// Where a zip member lies in its archive.
struct Extent {
  Index offset = 0;
  Index stored_size = 0;
  Index size = 0;
  std::uint32_t checksum = 0;
};

/// Inflates as it is read, and checks the sum on reaching the end. A read that goes back starts it
/// again, so other orders want `spooled`.
SharedBytes inflating(std::string name, SharedBytes archive, Extent extent);

/// A copy for reading in any order: in memory while small, else in a temporary file.
SharedBytes spooled(const Bytes& bytes);

/// The contents of a gzip file, spooled. `claimed_size` reads from their beginning how large they
/// say that they are, so that too much is refused before it is expanded.
SharedBytes gunzip(
    const SharedBytes& file, const std::function<double(const SharedBytes&)>& claimed_size =
                                 [](const SharedBytes&) { return 0.0; });

}  // namespace gramscope::detail
