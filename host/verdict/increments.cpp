#include "verdict/increments.hpp"

#include <cmath>

namespace gramscope::detail {

Matrix differences_between(const std::vector<Index>& rows) {
  Matrix table(kDifferenceFields, std::ssize(rows) - 1);
  for (Index i = 0; i < table.cols(); ++i) {
    table(kDifferenceTo, i) = static_cast<double>(rows[i + 1]);
    table(kDifferenceFrom, i) = static_cast<double>(rows[i]);
    table(kDifferenceScale, i) = 1;
  }
  return table;
}

Increments::Increments(const Trajectory& trajectory, const std::vector<Index>& rows) {
  Backend& backend = trajectory.gram.backend();
  const Array table = upload(backend, differences_between(rows).view());
  const Array products(backend, table.cols, table.cols);
  backend.difference_products(trajectory.gram.view(), table, INFINITY, products);
  gram = download(backend, products);
  for (Index i = 0; i < count(); ++i)
    gaps.push_back(trajectory.steps[rows[i + 1]] - trajectory.steps[rows[i]]);
  for (const Index row : rows) rounding.push_back(trajectory.rounding[row]);
}

}  // namespace gramscope::detail
