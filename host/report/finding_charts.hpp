// The long-range finding along time.
#pragma once

#include "gramscope/verdict.hpp"
#include "report/chart.hpp"

namespace gramscope::detail {

struct NamedFinding {
  std::string name;
  const LongRange* test;
};

/// A strip for each, with its windows coloured by their findings.
Chart finding_strips(const std::vector<NamedFinding>& findings, const Axis& time);

}  // namespace gramscope::detail
