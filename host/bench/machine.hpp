// The machine as result.json records it, and as plans read it back.
#pragma once

#include "backend/traits.hpp"
#include "gramscope/bench.hpp"
#include "results/result_json.hpp"

namespace gramscope::detail {

struct MachineTraits {
  Traits cpu;
  std::optional<Traits> gpu;
};

/// The value of the key "machine".
Json machine_json(const BenchResult& result);

}  // namespace gramscope::detail
