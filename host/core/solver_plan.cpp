#include "core/solver_plan.hpp"

#include <cmath>

#include "core/cost_model.hpp"
#include "core/eigenpairs.hpp"
#include "core/options.hpp"
#include "core/text.hpp"

namespace gramscope::detail {
namespace {

/// Reducing a matrix to tridiagonal form takes 4n³/3 operations, and all its vectors 3n³ more.
double dense_seconds(const Traits& device, Index order, Index vectors) {
  const auto n = static_cast<double>(order);
  const double operations = n * n * (4 * n / 3 + 3 * static_cast<double>(vectors));
  if (device.asynchronous) {
    // cuSOLVER launches for every column, and half of its operations are bound by memory.
    return n * device.wait_seconds + operations / device.float64_rate +
           memory_seconds(device, 2 * n * n * n);
  }
  // The values of the tridiagonal matrix take a time that does not shrink with the vector units.
  constexpr double kSecondsForEachEntry = 3e-8;
  return 2 * product_seconds(device, operations, ElementType::float64, order) +
         kSecondsForEachEntry * n * n;
}

}  // namespace

double batched_solver_seconds(const Traits& device, Index order) {
  const double launches = static_cast<double>(order) * device.wait_seconds;
  return dense_seconds(device, order, order) - launches;
}

double iteration_seconds(const Traits& device, Index order, Index block) {
  const double operations = bytes_of(order, order) / 4 * static_cast<double>(block);
  const double one_product =
      std::max(operations / device.float64_rate, memory_seconds(device, bytes_of(order, order)));
  return kTypicalProducts * (2 * one_product + 5 * device.wait_seconds);
}

SolverPlan plan_solver(const Traits& device, Index order, Index vectors, bool all_values) {
  const KrylovPlan krylov = KrylovPlan::for_stored_matrix(order, vectors);
  SolverPlan plan{order, vectors, all_values, !all_values && krylov.worthwhile()};
  // cuSOLVER finds all vectors or none, so even beside all values a few cost less by iteration.
  plan.filters = device.asynchronous && vectors > 0 && krylov.worthwhile();
  // The vectors, and their images and residuals for the self-check.
  plan.bytes = bytes_of(3 * vectors, order);
  if (plan.iterative) {
    plan.bytes += krylov.bytes();
    plan.seconds = iteration_seconds(device, order, krylov.block);
    return plan;
  }
  if (order > device.eigh.largest_order) {
    throw Error(ErrorKind::too_large,
                fmt::format("the dense eigensolver does not take a matrix of order {}; use {}{}",
                            format_count(order), krylov.worthwhile() ? option::top() + ", or " : "",
                            option::cpu()));
  }
  plan.bytes += eigh_bytes(device, order, vectors, 1);
  plan.seconds = dense_seconds(device, order, vectors);
  return plan;
}

}  // namespace gramscope::detail
