#pragma once

#include "core/engine.hpp"

namespace gramscope::detail {

/// The symmetric square root, on the device. Unlike a basis of eigenvectors it is unique, so a seed
/// gives the same draw on every backend. Throws `invalid_input`, about `name`, unless the square
/// matrix is symmetric and positive semidefinite.
Array covariance_root(Job& job, const Matrix& covariance, const std::string& name);

}  // namespace gramscope::detail
