#pragma once

#include <stdexcept>
#include <string>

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

/// What every function here throws. The message is one line that names the cause.
class GRAMSCOPE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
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
