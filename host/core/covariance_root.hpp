#pragma once

#include "backend/array.hpp"
#include "core/budget.hpp"
#include "core/progress.hpp"

namespace gramscope::detail {

/// The symmetric square root, on the device. Unlike a basis of eigenvectors it is unique, so a seed
/// gives the same draw on every backend. Throws `invalid_input`, about `name`, unless the square
/// matrix is symmetric and positive semidefinite.
Array covariance_root(Backend& device, const Matrix& covariance, const std::string& name,
                      const MemoryBudget& budget, StopToken& stop);

}  // namespace gramscope::detail
