#include "features/spectrum.hpp"

#include <cmath>

#include "core/symmetric.hpp"
#include "features/network.hpp"

namespace gramscope::detail {
namespace {

/// Removes the mean of each row.
void centre_rows(Backend& device, ConstMatrixView ones, MatrixView rows) {
  const Array sums(device, rows.rows, 1);
  device.gemm(1, rows, Transpose::no, ones, Transpose::yes, 0, sums);
  device.gemm(-1 / static_cast<double>(rows.cols), sums, Transpose::no, ones, Transpose::no, 1,
              rows);
}

Eigenpairs converged(std::optional<Eigenpairs> pairs) {
  if (!pairs) {
    throw Error(ErrorKind::failed,
                "the iterative eigensolver did not converge: no eigenvalue stands "
                "apart, so try fewer components or another activation");
  }
  return std::move(*pairs);
}

Eigenpairs from_stored_kernel(Job& job, Driver& driver, const UnitRows& rows,
                              const PreparedActivation& activation, const KernelOptions& options,
                              const SpectrumPlan& plan) {
  job.progress.begin("kernel");
  const Array kernel = centred_kernel(job, driver, rows, activation, options, plan.tiles);
  job.progress.begin("eigenpairs");
  if (plan.method == SpectrumPlan::Method::dense) {
    return leading_eigenpairs(job.backends, kernel, plan.solver, job.budget,
                              job.progress.callback());
  }
  return converged(iterate_on_stored(job.backends, kernel, trace_of(job.device(), kernel),
                                     plan.krylov, plan.solver.filters, job.progress.callback()));
}

Eigenpairs from_tiles(Job& job, Driver& driver, const UnitRows& rows,
                      const PreparedActivation& activation, const KernelOptions& options,
                      const SpectrumPlan& planned) {
  const KrylovPlan& plan = planned.krylov;
  Backend& device = job.device();
  job.progress.begin("passes over the kernel");
  KernelTiles tiles(device, job.stop, rows, rows, options, planned.tiles);
  const Array buffer(device, planned.tiles.most_rows(), planned.tiles.most_cols());
  const Array ones = upload(device, std::vector<double>(plan.order, 1.0));
  const Array centred(device, plan.block, plan.order);
  const Operator apply = [&](ConstMatrixView vectors, MatrixView out) {
    const MatrixView in = rows_of(centred, 0, vectors.rows);
    device.copy(vectors, in);
    centre_rows(device, ones, in);
    device.zero(out);
    const auto add_tile = [&](Index number) {
      const Region place = tiles.select(number);
      const MatrixView tile = buffer.block(0, 0, place.rows, place.cols);
      tiles.map(activation, tile);
      device.gemm(1, cols_of(in, place.row, place.rows), Transpose::no, tile, Transpose::no, 1,
                  cols_of(out, place.col, place.cols));
      if (!tiles.mirror_place()) return;
      device.gemm(1, cols_of(in, place.col, place.cols), Transpose::no, tile, Transpose::yes, 1,
                  cols_of(out, place.row, place.rows));
    };
    ItemWorker worker(add_tile, {out});
    driver.drive({{0, planned.tiles.count()}}, worker);
    centre_rows(device, ones, out);
  };
  const double scale = std::pow(activation.largest_amplitude, 2);
  return driver.solve_once(plan.order, apply, [&](const Operator& shared) {
    return converged(krylov_eigenpairs(job.backends, shared, scale, plan, job.progress.callback()));
  });
}

}  // namespace

Array centred_kernel(Job& job, Driver& driver, const UnitRows& rows,
                     const PreparedActivation& activation, const KernelOptions& options,
                     const TilePlan& plan) {
  Backend& device = job.device();
  Array kernel(device, rows.data.rows, rows.data.rows);
  // Tiles overwrite their places, so only those that others make must start as zeros.
  if (driver.has_foreign_parts()) device.zero(kernel);
  {
    KernelTiles tiles(device, job.stop, rows, rows, options, plan);
    const auto write_tile = [&](Index number) {
      const Region place = tiles.select(number);
      tiles.map(activation, kernel.block(place.row, place.col, place.rows, place.cols));
    };
    ItemWorker worker(write_tile, {kernel});
    driver.drive({{0, plan.count()}}, worker);
  }
  device.symmetrize(kernel, nullptr, nullptr);
  centre(device, kernel);
  return kernel;
}

KernelSpectrum kernel_spectrum(Job& job, Driver& driver, const UnitRows& rows,
                               const Activation& activation, const KernelOptions& options,
                               const SpectrumPlan& plan) {
  const Index n = rows.data.rows;
  const PreparedActivation prepared =
      prepare_kernel(job, activation, options, rows, rows,
                     options.features > 0 ? rows.unit.type : ElementType::float64);
  const auto solve = plan.method == SpectrumPlan::Method::tiled ? from_tiles : from_stored_kernel;
  Eigenpairs pairs = solve(job, driver, rows, prepared, options, plan);

  KernelSpectrum spectrum{
      std::move(pairs.values),
      transposed(download(job.device(), rows_of(pairs.vectors, 0, with_pair(plan.vectors(), n))))};
  spectrum.values.resize(std::min(std::ssize(spectrum.values), n - 1));
  for (double& value : spectrum.values) value = std::max(0.0, value);
  fix_signs(spectrum.vectors);
  return spectrum;
}

}  // namespace gramscope::detail
