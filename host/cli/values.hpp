// Option values that the parsing library does not read, or reads too loosely.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::cli {

/// What stands before the first `mark`, and what after.
inline std::pair<std::string, std::string> split(const std::string& text, char mark) {
  const std::size_t at = text.find(mark);
  return {text.substr(0, at), at == std::string::npos ? "" : text.substr(at + 1)};
}

inline std::vector<double> values_of(const Matrix& matrix) {
  return {matrix.data(), matrix.data() + matrix.rows() * matrix.cols()};
}

/// A whole number, also as 3e6, 30,000 or 30_000. These throw `invalid_input` that names `option`.
Index parse_count(const std::string& option, const std::string& text);

double parse_real(const std::string& option, const std::string& text);

/// One value, or several between commas. A comma that could also group digits is refused.
std::vector<Index> parse_counts(const std::string& option, const std::string& text);
std::vector<double> parse_reals(const std::string& option, const std::string& text);

/// One character, or "tab", "space", "comma", "semicolon" or "point".
char parse_character(const std::string& option, const std::string& text);

std::uint64_t parse_seed(const std::string& option, const std::string& text);

/// Bytes, such as 512M, 2GiB or 1.5GB. Every unit is a power of 1024.
Index parse_size(const std::string& option, const std::string& text);

}  // namespace gramscope::cli
