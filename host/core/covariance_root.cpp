#include "core/covariance_root.hpp"

#include <cmath>

#include "core/text.hpp"

namespace gramscope::detail {

Array covariance_root(Backend& device, const Matrix& covariance, const std::string& name,
                      const MemoryBudget& budget, StopToken& stop) {
  // Loose enough for a matrix that was stored in float32.
  constexpr double kRounding = 1e-5;
  const Index order = covariance.rows();
  for (Index i = 0; i < order; ++i) {
    for (Index j = 0; j <= i; ++j) {
      const double size = std::abs(covariance(i, i)) + std::abs(covariance(j, j));
      if (!(std::abs(covariance(i, j) - covariance(j, i)) <= kRounding * size)) {
        reject("{} is not finite and symmetric at row {}, column {}", name, i, j);
      }
    }
  }
  budget.require(2 * bytes_of(order, order) + eigh_bytes(device.traits(), order, order, 1), name);
  Array matrix = upload(device, covariance.view());
  const Array vectors(device, order, order);
  const std::vector<double> values = device.eigh(matrix, vectors, [&](double) { stop.check(); });
  if (values.back() < -kRounding * values.front()) {
    reject("{} has the negative eigenvalue {:.3g}", name, values.back());
  }
  for (Index k = 0; k < order; ++k) {
    const MatrixView vector = rows_of(vectors, k, 1);
    device.axpby(std::pow(std::max(values[k], 0.0), 0.25), vector, 0, vector);
  }
  device.gemm(1, vectors, Transpose::yes, vectors, Transpose::no, 0, matrix);
  return matrix;
}

}  // namespace gramscope::detail
