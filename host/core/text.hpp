// Small pieces of messages.
#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "gramscope/error.hpp"
#include "gramscope/matrix.hpp"

namespace gramscope::detail {

/// Such as "1.5 GiB". It takes a double because sizes that cannot fit may overflow an integer.
std::string format_bytes(double bytes);
inline std::string format_bytes(Index bytes) { return format_bytes(static_cast<double>(bytes)); }

/// Such as "30,000".
std::string format_count(Index count);

/// Such as "1 row" or "2 rows".
std::string counted(Index count, std::string_view noun);

/// Text from a file, made safe for one line of a terminal: escaped and cut short.
std::string printable(std::string_view text);
inline std::string quote(std::string_view text) { return '"' + printable(text) + '"'; }

/// A file's or a folder's name without the path above it, which is all that a result may hold.
std::string own_name(const std::filesystem::path& path);

/// Such as "a, b and c", or "a, b, c and 7 more".
std::string listing(const std::vector<std::string>& items, std::size_t most = 12);

std::string lowercase(std::string_view text);

/// Orders texts with runs of digits compared as numbers: "layer9" comes before "layer10".
struct NaturalOrder {
  bool operator()(std::string_view left, std::string_view right) const;
};

/// The system's words for an `errno` value.
std::string system_message(int error_number);

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorKind::invalid_input, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace gramscope::detail
