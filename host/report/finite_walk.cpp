// The spectrum that a run would have if its steps were independent, in its effective dimension.
#include <algorithm>

#include "core/finite_spectrum.hpp"
#include "gramscope/walk.hpp"
#include "report/trajectory_charts.hpp"

namespace gramscope {

std::vector<double> finite_eigenvalues(const PcaResult& result) {
  if (!result.verdict.fit || result.step_lengths.empty()) return {};
  return detail::finite_spectrum(detail::walk_spectrum(result.step_lengths),
                                 std::max(1.0, result.verdict.fit->effective_dims),
                                 std::ssize(result.eigenvalues));
}

}  // namespace gramscope
