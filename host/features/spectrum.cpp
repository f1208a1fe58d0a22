#include "features/spectrum.hpp"

#include <cmath>

#include "core/eigenpairs.hpp"
#include "core/symmetric.hpp"
#include "core/text.hpp"
#include "distributed/collectives.hpp"
#include "features/network.hpp"

namespace gramscope::detail {
namespace {

/// Eigenvalues that show the spacing at the edge of the bulk.
constexpr Index kEdgeValues = 10;
/// Up to this order, all eigenvalues cost little more than a few.
constexpr Index kDenseOrder = 2000;

/// A scatter plot needs two vectors.
Index with_pair(Index vectors, Index order) {
  return std::max(vectors, std::min<Index>(2, order - 1));
}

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

Eigenpairs iterate(Job& job, const Operator& apply, double scale, const KrylovPlan& plan) {
  return converged(krylov_eigenpairs(job.backends, apply, scale, plan, job.progress.callback()));
}

Eigenpairs from_stored_kernel(Job& job, const UnitRows& rows, const PreparedActivation& activation,
                              const KernelOptions& options, const SpectrumPlan& planned,
                              const Team& team) {
  const KrylovPlan& plan = planned.krylov;
  Backend& device = job.device();
  job.progress.begin("kernel");
  const Array kernel = centred_kernel(job, rows, activation, options, planned.tiles, team);
  job.progress.begin("eigenpairs");
  if (planned.dense) {
    return leading_eigenpairs(job.backends, kernel, with_pair(plan.wanted - plan.rough, plan.order),
                              true, job.budget, job.progress.callback());
  }
  return converged(iterate_on_stored(job.backends, kernel, trace_of(device, kernel), plan,
                                     job.progress.callback()));
}

/// Rank 0 alone runs the solver, since rounding could make the others decide differently. They
/// multiply the vectors that it sends, until it sends none, and then get its result.
Eigenpairs iterate_together(Job& job, const Team& team, const Operator& apply, double scale,
                            const KrylovPlan& plan) {
  Backend& device = job.device();
  const auto from_first = [&](ConstMatrixView rows) {
    std::vector<double> values = download_values(device, rows);
    broadcast(team, values);
    return upload(device, view_of(values.data(), std::ssize(values) / plan.order, plan.order));
  };
  const Operator summed = [&](ConstMatrixView in, MatrixView out) {
    apply(in, out);
    allreduce_sum(team, device, out);
  };
  Eigenpairs pairs;
  if (team.rank == 0) {
    pairs = iterate(
        job, [&](ConstMatrixView in, MatrixView out) { summed(from_first(in), out); }, scale, plan);
    from_first({});
  } else {
    for (Array in = from_first({}); in.rows > 0; in = from_first({})) {
      summed(in, Array(device, in.rows, in.cols));
    }
  }
  broadcast(team, pairs.values);
  pairs.vectors = from_first(pairs.vectors);
  return pairs;
}

Eigenpairs from_tiles(Job& job, const UnitRows& rows, const PreparedActivation& activation,
                      const KernelOptions& options, const SpectrumPlan& planned, const Team& team) {
  const KrylovPlan& plan = planned.krylov;
  Backend& device = job.device();
  job.progress.begin("passes over the kernel");
  KernelTiles tiles(device, job.progress, rows, rows, options, planned.tiles, team);
  const Array buffer(device, planned.tiles.most_rows(), planned.tiles.most_cols());
  const Array ones = upload(device, std::vector<double>(plan.order, 1.0));
  const Array centred(device, plan.block, plan.order);
  const Operator apply = [&](ConstMatrixView vectors, MatrixView out) {
    const MatrixView in = rows_of(centred, 0, vectors.rows);
    device.copy(vectors, in);
    centre_rows(device, ones, in);
    device.zero(out);
    tiles.for_each([&](Region place) {
      const MatrixView tile = buffer.block(0, 0, place.rows, place.cols);
      tiles.map(activation, tile);
      device.gemm(1, cols_of(in, place.row, place.rows), Transpose::no, tile, Transpose::no, 1,
                  cols_of(out, place.col, place.cols));
      if (!tiles.mirror_place()) return;
      device.gemm(1, cols_of(in, place.col, place.cols), Transpose::no, tile, Transpose::yes, 1,
                  cols_of(out, place.row, place.rows));
    });
    centre_rows(device, ones, out);
  };
  const double scale = std::pow(activation.largest_amplitude, 2);
  return team.size > 1 ? iterate_together(job, team, apply, scale, plan)
                       : iterate(job, apply, scale, plan);
}

/// The slope of the eigenvalues from `first` on against index^(2/3), their law at a bulk's edge.
double edge_slope(const std::vector<double>& values, Index first) {
  const Index count = std::min(kEdgeValues, std::ssize(values) - first);
  const auto place = [&](Index at) { return std::pow(static_cast<double>(first + at), 2.0 / 3); };
  double centre = 0;
  for (Index at = 0; at < count; ++at) centre += place(at) / static_cast<double>(count);
  double covariance = 0;
  double variance = 0;
  for (Index at = 0; at < count; ++at) {
    covariance += (place(at) - centre) * values[first + at];
    variance += (place(at) - centre) * (place(at) - centre);
  }
  return variance > 0 ? -covariance / variance : 0;
}

}  // namespace

Array centred_kernel(Job& job, const UnitRows& rows, const PreparedActivation& activation,
                     const KernelOptions& options, const TilePlan& plan, const Team& team) {
  Backend& device = job.device();
  Array kernel(device, rows.data.rows, rows.data.rows);
  if (team.size > 1) device.zero(kernel);
  {
    KernelTiles tiles(device, job.progress, rows, rows, options, plan, team);
    tiles.for_each([&](Region place) {
      tiles.map(activation, kernel.block(place.row, place.col, place.rows, place.cols));
    });
  }
  allreduce_sum(team, device, kernel);
  device.symmetrize(kernel, nullptr, nullptr);
  centre(device, kernel);
  return kernel;
}

SpectrumPlan plan_spectrum(Backend& device, MemoryBudget budget, Index rows, Index cols,
                           const KernelOptions& options, Index vectors, const Team& team) {
  KrylovPlan krylov = KrylovPlan::for_stored_matrix(rows, vectors + kEdgeValues);
  krylov.rough = kEdgeValues;
  krylov.tolerance = 1e-6;

  const double spare = allreduce_min(team, 0.9 * budget.available());
  const double stored = bytes_of(rows, rows);
  const auto dense_bytes = [&] { return stored + eigenpairs_bytes(device, rows, vectors, true); };
  const bool dense = !krylov.worthwhile() ||
                     allreduce_min(team, rows <= kDenseOrder && dense_bytes() <= spare) > 0;
  // With few columns, a CPU makes a tile again sooner than it reads one from memory.
  constexpr Index kFewCols = 32;
  constexpr double kBeyondTheCache = 0x1p28;
  const bool remakes_sooner = cols <= kFewCols && stored > kBeyondTheCache &&
                              options.features == 0 && options.depth == 1 &&
                              !device.traits().asynchronous;
  const bool tiled = !dense && (allreduce_min(team, remakes_sooner ? 1 : 0) > 0 ||
                                stored + krylov.bytes() > spare);
  const double solver = dense ? dense_bytes() - stored : tiled ? 0 : krylov.bytes();
  const double held = tiled ? krylov.bytes() : stored;
  budget.require(held + solver, "the data with the eigensolver");
  budget.reserve(held, "the data with the eigensolver");
  const TilePlan tiles = plan_tiles(device, budget, rows, std::nullopt, cols, options, team);
  const auto length = static_cast<double>(options.features > 0 ? options.features : cols);
  return {krylov,
          dense,
          tiled,
          tiles,
          {fmt::format("clustering {} with a kernel that is {}", counted(rows, "row"),
                       tiled ? "made again for each of some tens of passes" : "stored"),
           tiles.count(), tiles.most_rows(), tiles.most_cols(),
           held + std::max(3 * bytes_of(tiles.most_rows(), tiles.most_cols()), solver),
           stored / 8 * length, tiled ? 2 * bytes_of(krylov.block, rows) : stored}};
}

KernelSpectrum kernel_spectrum(Job& job, const UnitRows& rows, const Activation& activation,
                               const KernelOptions& options, const SpectrumPlan& plan,
                               const Team& team) {
  const Index n = rows.data.rows;
  const Index vectors = plan.krylov.wanted - plan.krylov.rough;
  MemoryBudget budget = job.budget;
  const PreparedActivation prepared =
      prepare_kernel(job, budget, activation, options, rows, rows,
                     options.features > 0 ? rows.unit.type : ElementType::float64);
  Eigenpairs pairs =
      (plan.tiled ? from_tiles : from_stored_kernel)(job, rows, prepared, options, plan, team);

  KernelSpectrum spectrum{
      std::move(pairs.values),
      transposed(download(job.device(), rows_of(pairs.vectors, 0, with_pair(vectors, n)))),
      plan.tiled};
  spectrum.values.resize(std::min(std::ssize(spectrum.values), n - 1));
  for (double& value : spectrum.values) value = std::max(0.0, value);
  fix_signs(spectrum.vectors);
  return spectrum;
}

Index count_isolated(const std::vector<double>& values, Index most, Index rows) {
  most = std::min(most, std::ssize(values) - 1);
  const double rounding = 1e-6 * values[0];
  // Onatski's edge estimator: a gap of over twice the slope of the edge beyond it.
  const double wide_gap = 2 * edge_slope(values, most) + rounding;
  // Real data decays as a power and has no such edge nearby. With many rows an edge is flat, so
  // values that still fall quickly lie above it.
  const auto falls_quickly = [&](Index k) {
    return rows >= 1000 && k + 3 < std::ssize(values) && values[k] > 1.3 * values[k + 3] + rounding;
  };
  Index count = most;
  while (count > 0 && values[count - 1] - values[count] <= wide_gap && !falls_quickly(count - 1))
    --count;
  return count;
}

}  // namespace gramscope::detail
