#pragma once

#include <string>
#include <vector>

#include "gramscope/export.hpp"

namespace gramscope {

struct Finding {
  std::string subject;
  std::string text;
  bool failed = false;  ///< A backend gave a wrong answer. A missing GPU is no failure.
};

/// Lists devices and libraries, says why a GPU is unusable, and checks every usable backend
/// against known answers.
GRAMSCOPE_API std::vector<Finding> diagnose();

}  // namespace gramscope
