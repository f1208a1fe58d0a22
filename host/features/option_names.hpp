// The options of kernels and clustering that messages advise.
#pragma once

#include "core/options.hpp"

namespace gramscope::detail::option {

// clang-format off
inline constexpr Option
  depth           {".depth",                  "depth=",               "--depth"},
  finite_spectrum {".finite_spectrum = true", "finite_spectrum=True", "--finite-spectrum yes"},
  gain            {".gain",                   "gain=",                "--gain"},
  ntk             {".ntk = true",             "ntk=True",             "--ntk"},
  standardize     {".standardize = true",     "standardize=True",     "--standardize"};
// clang-format on

}  // namespace gramscope::detail::option
