#include "core/options.hpp"

#include <fmt/core.h>

#include <atomic>

#include "gramscope/error.hpp"

namespace gramscope {
namespace {

std::atomic<OptionStyle> option_style = OptionStyle::cpp;

}  // namespace

void set_option_style(OptionStyle style) { option_style = style; }

std::string detail::option::Option::operator()(std::string_view value) const {
  const char* spelling = option_style == OptionStyle::cpp      ? cpp
                         : option_style == OptionStyle::python ? python
                                                               : command_line;
  return fmt::format(fmt::runtime(spelling), value);
}

}  // namespace gramscope
