#include "core/eigenpairs.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "core/options.hpp"
#include "core/symmetric.hpp"
#include "core/text.hpp"

namespace gramscope::detail {
namespace {

constexpr double kDenseTolerance = 1e-10;

[[noreturn]] void fail_check(const std::string& finding) {
  throw Error(ErrorKind::failed, "self-check failed: " + finding +
                                     "; run `gramscope doctor`, or try " + option::float64());
}

/// The second plan, for a matrix on which the iteration has failed.
SolverPlan dense_fallback(const Traits& device, const SolverPlan& failed,
                          const MemoryBudget& budget) {
  const std::string what =
      "the leading eigenvalues are too close for the iterative solver, and the dense one";
  if (failed.order > device.eigh.largest_order) {
    throw Error(ErrorKind::too_large, fmt::format("{} does not take a matrix of order {}; use {}",
                                                  what, format_count(failed.order), option::cpu()));
  }
  SolverPlan dense = plan_solver(device, failed.order, failed.vectors, true);
  budget.require(bytes_of(dense.order, dense.order) + dense.bytes, what);
  dense.filters = false;
  return dense;
}

/// For all the values of a matrix, and some vectors.
void check_full_spectrum(Backend& backend, ConstMatrixView symmetric, double trace,
                         Eigenpairs& pairs) {
  pairs.trace = trace;
  check_agreement("the sum of the eigenvalues",
                  std::accumulate(pairs.values.begin(), pairs.values.end(), 0.0), trace,
                  kDenseTolerance * std::sqrt(static_cast<double>(symmetric.rows)));
  check_eigenpairs(backend, product_with(backend, symmetric), kDenseTolerance, pairs);
}

/// Where the filter does not converge soon, the dense solver finds the vectors after all.
Eigenpairs full_spectrum(const Backends& backends, ConstMatrixView symmetric, double trace,
                         const SolverPlan& solver, const ProgressCallback& progress) {
  Backend& device = backends.device;
  std::optional<Eigenpairs> pairs;
  if (solver.filters) {
    KrylovPlan plan = KrylovPlan::for_stored_matrix(solver.order, solver.vectors);
    plan.tolerance = kDenseTolerance / 2;
    plan.most_products = 100;
    pairs = chebyshev_eigenpairs(backends, symmetric, trace, plan, progress);
  }
  const bool iterated = pairs.has_value();
  if (!iterated) pairs = {{}, Array(device, solver.vectors, solver.order)};
  pairs->values = device.eigh(symmetric, iterated ? MatrixView() : pairs->vectors, progress);
  check_full_spectrum(device, symmetric, trace, *pairs);
  return std::move(*pairs);
}

}  // namespace

Operator product_with(Backend& backend, ConstMatrixView symmetric) {
  return [&backend, symmetric](ConstMatrixView in, MatrixView out) {
    backend.gemm(1, in, Transpose::no, symmetric, Transpose::no, 0, out);
  };
}

double check_agreement(const char* what, double value, double expected, double tolerance) {
  const double error = value == expected ? 0 : std::abs(value - expected) / std::abs(expected);
  if (!(error <= tolerance)) {
    fail_check(fmt::format("{} is {:.9g}, but should be {:.9g}", what, value, expected));
  }
  return error;
}

void check_eigenpairs(Backend& device, const Operator& apply, double tolerance, Eigenpairs& pairs) {
  const Index count = pairs.vectors.rows;
  if (count == 0) return;
  const double largest = std::max(std::abs(pairs.values[0]), std::numeric_limits<double>::min());
  Matrix values(count, count);
  for (Index k = 0; k < count; ++k) values(k, k) = pairs.values[k] / largest;
  const Array small = upload(device, values.view());
  const Array residuals(device, count, pairs.vectors.cols);
  apply(pairs.vectors, residuals);
  device.gemm(-1, small, Transpose::no, pairs.vectors, Transpose::no, 1 / largest, residuals);
  const Array sums = Array::zeros(device, 2, count);
  device.add_row_moments(residuals, sums);
  device.gemm(1, pairs.vectors, Transpose::no, pairs.vectors, Transpose::yes, 0, small);
  const auto [moments, overlaps] = download_all(device, sums, small);

  for (Index k = 0; k < count; ++k) {
    const double residual = std::sqrt(moments(1, k));
    if (!(residual <= tolerance)) {
      fail_check(fmt::format("eigenpair {} has a relative residual of {:.2g}", k + 1, residual));
    }
    pairs.residual = std::max(pairs.residual, residual);
    for (Index j = 0; j <= k; ++j) {
      if (!(std::abs(overlaps(k, j) - (j == k ? 1 : 0)) <= 1e-9)) {
        fail_check(fmt::format("eigenvectors {} and {} are not orthonormal", j + 1, k + 1));
      }
    }
  }
}

std::optional<Eigenpairs> iterate_on_stored(const Backends& backends, ConstMatrixView symmetric,
                                            double trace, const KrylovPlan& plan, bool filters,
                                            const ProgressCallback& progress) {
  if (filters) {
    if (auto pairs = chebyshev_eigenpairs(backends, symmetric, trace, plan, progress)) return pairs;
  }
  // Lanczos also finds its way in a narrow spectrum far from zero, which the filter does not.
  return krylov_eigenpairs(backends, product_with(backends.device, symmetric), trace, plan,
                           progress);
}

Eigenpairs leading_eigenpairs(const Backends& backends, ConstMatrixView symmetric,
                              const SolverPlan& solver, const MemoryBudget& budget,
                              const ProgressCallback& progress) {
  Backend& device = backends.device;
  const double trace = trace_of(device, symmetric);
  SolverPlan dense = solver;
  if (solver.iterative) {
    const KrylovPlan plan = KrylovPlan::for_stored_matrix(solver.order, solver.vectors);
    if (auto pairs =
            iterate_on_stored(backends, symmetric, trace, plan, solver.filters, progress)) {
      check_eigenpairs(device, product_with(device, symmetric), 10 * plan.tolerance, *pairs);
      pairs->trace = trace;
      return std::move(*pairs);
    }
    dense = dense_fallback(device.traits(), solver, budget);
  }
  Eigenpairs pairs = full_spectrum(backends, symmetric, trace, dense, progress);
  if (!solver.all_values) pairs.values.resize(solver.vectors);
  return pairs;
}

std::vector<Eigenpairs> batched_eigenpairs(const Backends& backends,
                                           std::span<const ConstMatrixView> matrices, Index count) {
  Backend& device = backends.device;
  const Index batch = std::ssize(matrices);
  const Index order = matrices[0].rows;
  const Array stack(device, batch * order, order);
  for (Index item = 0; item < batch; ++item)
    device.copy(matrices[item], rows_of(stack, item * order, order));
  const Array vectors(device, batch * count, order);
  const std::vector<double> values = device.eigh(stack, vectors, [](double) {});
  std::vector<Eigenpairs> all(batch);
  for (Index item = 0; item < batch; ++item) {
    Backend& owner = backends.owner_of(matrices[item]);
    const auto first = values.begin() + item * order;
    all[item] = {{first, first + order}, Array(owner, count, order)};
    device.copy(rows_of(vectors, item * count, count), all[item].vectors);
    check_full_spectrum(owner, matrices[item], trace_of(owner, matrices[item]), all[item]);
  }
  return all;
}

void fix_signs(Matrix& columns) {
  for (Index col = 0; col < columns.cols(); ++col) {
    double largest = 0;
    for (Index row = 0; row < columns.rows(); ++row) {
      largest = std::max(largest, std::abs(columns(row, col)));
    }
    Index first = 0;
    while (first + 1 < columns.rows() && std::abs(columns(first, col)) <= largest / 10) ++first;
    if (columns(first, col) >= 0) continue;
    for (Index row = 0; row < columns.rows(); ++row) columns(row, col) = -columns(row, col);
  }
}

Matrix transposed(const Matrix& matrix) {
  Matrix result(matrix.cols(), matrix.rows());
  for (Index i = 0; i < matrix.rows(); ++i) {
    for (Index j = 0; j < matrix.cols(); ++j) result(j, i) = matrix(i, j);
  }
  return result;
}

}  // namespace gramscope::detail
