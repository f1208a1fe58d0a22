// The sizes at which a job runs, and what two devices' times at them show.
#pragma once

#include "gramscope/bench.hpp"

namespace gramscope::detail {

/// How a job gets smaller.
enum class Shrinking : std::uint8_t {
  long_side,  ///< Its long side, and from ten times the short one down, both.
  rows,       ///< Whatever their length, since a kernel's work grows with their square.
  repeats,
};

/// Ascending, up to `full`. Each has about four times the work of the one before.
std::vector<BenchSize> sizes_up_to(BenchSize full, Shrinking shrinking);

/// Such as "3,000 × 30,000" or "1,000 of 100 × 10,000".
std::string describe_size(BenchSize size);

/// Nothing if the two have no right result at the same size.
std::optional<Speedup> speedup_between(const Scaling& cpu, const Scaling& gpu);

}  // namespace gramscope::detail
