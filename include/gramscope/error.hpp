#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "gramscope/export.hpp"

namespace gramscope {

enum class ErrorKind {
  invalid_input,  ///< An option, or the contents of a matrix or file.
  unusable_path,  ///< A file that cannot be opened, or a folder that cannot take results.
  too_large,      ///< The job needs more memory than it may use.
  write_failed,   ///< Writing a result failed part-way, as on a full disk.
  failed,         ///< A device, a library or a self-check failed while running.
  interrupted,    ///< The progress callback asked to stop.
};

namespace detail {

/// Control characters, which a file's or a tensor's name may hold, as visible escapes.
inline std::string escape_controls(std::string_view text) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    // U+0080 to U+009F are controls too.
    const bool high = text[at] == '\xC2' && at + 1 < text.size() && (text[at + 1] & 0xE0) == 0x80;
    const auto code = static_cast<unsigned char>(text[high ? ++at : at]);
    if (high || code < 0x20 || code == 0x7F) {
      result += {'\\', 'x', "0123456789abcdef"[code / 16], "0123456789abcdef"[code % 16]};
    } else {
      result += text[at];
    }
  }
  return result;
}

}  // namespace detail

/// What every function here throws. The message is one line that names the cause.
class GRAMSCOPE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message)
      : std::runtime_error(detail::escape_controls(message)), kind_(kind) {}
  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

enum class OptionStyle {
  cpp,           ///< Precision::float64
  python,        ///< precision="double"
  command_line,  ///< --precision double
};

/// Sets how errors, warnings and reports spell the options that they advise, for the whole process.
GRAMSCOPE_API void set_option_style(OptionStyle style);

}  // namespace gramscope
