// The spectrum that a run would have if it were a plain walk in its effective dimension.
#include <numeric>

#include "core/finite_spectrum.hpp"
#include "gramscope/walk.hpp"
#include "math/recurrence.hpp"

namespace gramscope {

std::vector<double> finite_eigenvalues(const PcaResult& result) {
  const std::vector<double>& lengths = result.step_lengths;
  if (!result.verdict.fit || lengths.empty()) return {};
  const double squared_step =
      std::inner_product(lengths.begin(), lengths.end(), lengths.begin(), 0.0) /
      static_cast<double>(lengths.size());
  std::vector<double> ideal(result.rows - 1);
  for (Index k = 1; k < result.rows; ++k)
    ideal[k - 1] = squared_step * detail::filter_gain({}, k, result.rows);
  return detail::finite_spectrum(ideal, std::max(1.0, result.verdict.fit->effective_dims),
                                 std::ssize(result.eigenvalues));
}

}  // namespace gramscope
