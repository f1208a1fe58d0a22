// The stages that keep no state.
#include "gramscope/stages.hpp"

#include <cmath>

#include "core/eigenpairs.hpp"
#include "core/solver_plan.hpp"
#include "core/symmetric.hpp"
#include "core/text.hpp"
#include "distributed/panel_plan.hpp"
#include "features/tiles.hpp"
#include "stages/staged.hpp"
#include "walk/process.hpp"

namespace gramscope {
namespace {

using namespace detail;

/// Calls body(first_col, columns) with `matrix` itself where that is on the device in this type,
/// and else with one copy after another, which are written back.
void on_device(Job& job, MatrixView matrix, ElementType type, bool read,
               const std::function<void(Index, MatrixView)>& body) {
  Backend& device = job.device();
  if (matrix.rows == 0 || matrix.cols == 0) return;
  if (matrix.space == device.space() && matrix.type == type) return body(0, matrix);
  const Index width =
      plan_panels({matrix.rows, matrix.cols}, {0, bytes_of(matrix.rows, 2)}, job.hardware()).lines;
  const Array buffer = Array::panel(device, matrix.rows, width, type);
  for (Index col = 0; col < matrix.cols; col += width) {
    const MatrixView part = cols_of(matrix, col, std::min(width, matrix.cols - col));
    if (read) transfer(device, part, cols_of(buffer, 0, part.cols));
    body(col, cols_of(buffer, 0, part.cols));
    transfer(device, cols_of(buffer, 0, part.cols), part);
  }
}

/// A full float64 copy of a lower triangle, beside which `more_bytes` must fit.
Array load_symmetric(Job& job, ConstMatrixView lower, const std::string& name, double more_bytes) {
  job.backends.check_view(lower, name);
  if (lower.rows != lower.cols || lower.rows == 0) {
    reject("{} is {} × {}, but must be square and not empty", name, lower.rows, lower.cols);
  }
  job.budget.require(2 * bytes_of(lower.rows, lower.rows) + more_bytes, name);
  Array full(job.device(), lower.rows, lower.rows);
  transfer(job.device(), lower, full);
  job.device().symmetrize(full, nullptr, nullptr);
  if (!std::isfinite(job.device().sum(full))) reject("{} has a value that is not finite", name);
  return full;
}

}  // namespace

void fill_noise(Context& context, MatrixView out, const NoiseOptions& options) {
  const Walk walk{.steps = 1,
                  .dims = 1,
                  .seed = options.seed,
                  .repeat = options.repeat,
                  .noise = {options.law, options.degrees}};
  check_walk(walk);
  Job job(context);
  job.backends.check_view(out, "the noise");
  if (options.first_row < 0 || options.first_row % kNormalsPerDraw != 0 ||
      options.first_row > kMaxNoiseRows - out.rows) {
    reject("first_row must be a multiple of 4, and the rows lie between 0 and {}; it is {}",
           format_count(kMaxNoiseRows), options.first_row);
  }
  if (options.first_col < 0 || options.first_col > Index{1} << 62) {
    reject("first_col must be between 0 and 2^62, not {}", options.first_col);
  }
  const ElementType drawn = out.type == ElementType::float16 ? ElementType::float32 : out.type;
  on_device(job, out, drawn, false, [&](Index col, MatrixView part) {
    job.device().noise(noise_of(walk).at(options.first_row, options.first_col + col), part);
  });
}

void scan(Context& context, MatrixView matrix, const ScanOptions& options) {
  check_walk({.steps = 1, .dims = 1, .alpha = options.alpha, .momentum = options.momentum});
  Job job(context);
  job.backends.check_view(matrix, "the matrix");
  on_device(job, matrix, ElementType::float64, true, [&](Index, MatrixView part) {
    job.device().scan({options.alpha, options.momentum}, part);
  });
}

void kernel_map(Context& context, ConstMatrixView gram, const KernelOutput& output) {
  Job job(context);
  Backend& device = job.device();
  const Index n = gram.rows;
  check_kernel_output(job.backends, output.matrix, n, n);
  const Array cosines = load_symmetric(job, gram, "the Gram matrix", bytes_of(n, n));
  std::vector<double> norms = download_values(device, diagonal_of(cosines));
  std::vector<double> reciprocals(n);
  for (Index row = 0; row < n; ++row) {
    if (norms[row] < 0) reject("this is no Gram matrix: diagonal entry {} is negative", row);
    norms[row] = std::sqrt(norms[row]);
    reciprocals[row] = norms[row] > 1e-150 ? 1 / norms[row] : 0;
  }
  const PreparedActivation activation(device, output.activation);
  check_range(activation, std::ranges::max(norms), output.matrix.type);
  device.symmetrize(cosines, upload(device, reciprocals).values(), nullptr);
  const Array lengths = upload(device, norms);
  // There are no rows to redo an entry from, so every cosine is taken as exact.
  const ConstMatrixView no_rows = cols_of(cosines, 0, 0);
  const Array kernel(device, n, n, output.matrix.type);
  device.kernel_map(activation.formula,
                    {.left = no_rows,
                     .right = no_rows,
                     .left_norms = lengths.values(),
                     .right_norms = lengths.values(),
                     .cosines = cosines,
                     .symmetric = true,
                     .cosine_error = 1e-100,
                     .tolerance = 1e100},
                    kernel);
  device.copy(kernel, output.matrix);
  device.runtime().synchronize();
}

std::vector<double> eigenpairs(Context& context, ConstMatrixView symmetric, MatrixView vectors,
                               Spectrum spectrum) {
  Job job(context);
  job.backends.check_view(vectors, "the eigenvectors");
  const bool full = spectrum == Spectrum::full;
  if (vectors.rows > symmetric.rows || (vectors.rows > 0 && vectors.cols != symmetric.rows)) {
    reject("the eigenvectors need at most {0} rows of {0} columns, not {1} × {2}", symmetric.rows,
           vectors.rows, vectors.cols);
  }
  if (vectors.rows == 0 && !full) reject("the top spectrum needs at least one eigenvector");
  const SolverPlan solver =
      plan_solver(job.device().traits(), std::max<Index>(symmetric.rows, 1), vectors.rows, full);
  const Array matrix = load_symmetric(job, symmetric, "the symmetric matrix", solver.bytes);
  job.progress.begin("eigenpairs");
  Eigenpairs pairs =
      leading_eigenpairs(job.backends, matrix, solver, job.budget, job.progress.callback());
  if (vectors.rows > 0) transfer(job.device(), pairs.vectors, vectors);
  job.finish();
  return std::move(pairs.values);
}

}  // namespace gramscope
