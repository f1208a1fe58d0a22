// Numbers and checksums in the project's own binary formats, which are little-endian.
#pragma once

#include <zlib.h>

#include <bit>
#include <cstdint>

#include <span>
#include <string>
#include <string_view>

namespace gramscope::detail {

static_assert(std::endian::native == std::endian::little);

template <class Range>
std::string_view raw_bytes(const Range& values) {
  return {reinterpret_cast<const char*>(std::data(values)), std::span(values).size_bytes()};
}

template <class T>
void pack(std::string& bytes, T value) {
  bytes += raw_bytes(std::span(&value, 1));
}

/// Takes a value off the front of `bytes`, which is long enough.
template <class T>
T unpack(std::string_view& bytes) {
  T value;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

/// CRC-32, carried on from that of any earlier bytes.
inline std::uint32_t checksum(std::string_view bytes, std::uint32_t earlier = 0) {
  if (bytes.empty()) return earlier;
  return crc32_z(earlier, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// Whether the last four bytes are the checksum of the others.
inline bool is_sealed(std::string_view bytes) {
  std::string_view seal = bytes.substr(bytes.size() - 4);
  return unpack<std::uint32_t>(seal) == checksum(bytes.substr(0, bytes.size() - 4));
}

}  // namespace gramscope::detail
