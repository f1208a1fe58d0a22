// Drawing an index in proportion to its weight: first one of a few runs of weights, then a weight
// within that run.
#pragma once

#include "math/portable.hpp"

namespace gramscope::detail {

struct WeightRuns {
  static constexpr int kRuns = 256;

  const double* weights;
  std::int64_t count;

  GRAMSCOPE_PORTABLE std::int64_t begin(std::int64_t run) const { return run * count / kRuns; }

  GRAMSCOPE_PORTABLE double sum(int run) const {
    double total = 0;
    for (std::int64_t at = begin(run), end = begin(run + 1); at < end; ++at) total += weights[at];
    return total;
  }

  /// Where the running sum passes this fraction of the total, given the `sum` of every run.
  GRAMSCOPE_PORTABLE std::int64_t draw(const double* sums, double fraction) const {
    double total = 0;
#ifdef __CUDA_ARCH__
    // Unrolled whole, it would keep every sum in a register for the next loop.
#pragma unroll 4
#endif
    for (int run = 0; run < kRuns; ++run) total += sums[run];
    double left = fraction * total;
    const std::int64_t run = pass(sums, 0, kRuns, left);
    return pass(weights, begin(run), begin(run + 1), left);
  }

 private:
  /// Takes terms off `left` up to the one that exceeds it. If rounding leaves none that does, it is
  /// the last but for terms of zero.
  GRAMSCOPE_PORTABLE static std::int64_t pass(const double* terms, std::int64_t first,
                                              std::int64_t end, double& left) {
    std::int64_t last = first;
    for (std::int64_t at = first; at < end; ++at) {
      if (left < terms[at]) return at;
      left -= terms[at];
      if (terms[at] > 0) last = at;
    }
    left = terms[last];
    return last;
  }
};

}  // namespace gramscope::detail
