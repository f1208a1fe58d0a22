#include "benchmarks.hpp"
#include "core/symmetric.hpp"
#include "cpu/lapack.hpp"
#include "distributed/panel_plan.hpp"
#include "features/tiles.hpp"

namespace gramscope::bench {
namespace {

using namespace detail;

Array noise_panel(Job& job, Index rows, ElementType type) {
  const Index cols =
      plan_panels({rows, Index{1} << 30}, {.line_bytes = static_cast<double>(rows * size_of(type))},
                  job.hardware())
          .lines;
  Array panel = Array::panel(job.device(), rows, cols, type);
  job.device().noise({}, panel);
  return panel;
}

void noise(benchmark::State& state, Context& context) {
  Job job(context);
  const Array panel = noise_panel(job, 500, ElementType::float32);
  time_stage(state, job.device(), "normals", entries(panel),
             [&] { job.device().noise({}, panel); });
}

void walk(benchmark::State& state, Context& context) {
  Job job(context);
  const Array panel = noise_panel(job, 3000, ElementType::float32);
  const Array walk_state = Array::zeros(job.device(), 2, panel.cols);
  time_stage(state, job.device(), "steps", entries(panel),
             [&] { job.device().walk({{}, {.alpha = 0.01}, {}}, walk_state, panel); });
}

void whiten(benchmark::State& state, Context& context) {
  Job job(context);
  const Array panel = noise_panel(job, 40, ElementType::float32);
  const Array out = Array::panel(job.device(), panel.rows, panel.cols, ElementType::float32);
  const Array moments(job.device(), kColumnMoments, panel.cols);
  // The memory's bandwidth is no limit for a CPU's panel.
  if (job.device().space() == MemorySpace::host) state.SetLabel("cached");
  time_stage(state, job.device(), "bytes", 12 * entries(panel), [&] {
    job.device().column_moments(panel, moments);
    job.device().whiten(panel, moments.values(), {.phi = 0.9}, out, {});
  });
}

/// Arguments: the rows, and the precision. Operations are counted as n²d.
void gram(benchmark::State& state, Context& context) {
  Job job(context);
  const Index rows = state.range(0);
  const ElementType type = choose_products(state, job, state.range(1));
  const Array panel = noise_panel(job, rows, type);
  const Array sum = Array::zeros(job.device(), rows, rows);
  time_stage(state, job.device(), "flop", static_cast<double>(rows) * entries(panel),
             [&] { job.device().product(panel, panel, {.lower = true, .accumulate = true}, sum); });
}

/// What the BLAS makes of the same float32 panel, without summing in float64.
void gram_by_blas(benchmark::State& state, Context& context) {
  Job job(context);
  const int rows = blas_int(state.range(0));
  const Array panel = noise_panel(job, rows, ElementType::float32);
  std::vector<float> sum(state.range(0) * rows);
  state.SetLabel("32-bit");
  time_stage(state, job.device(), "flop", rows * entries(panel), [&] {
    cblas_ssyrk(CblasColMajor, CblasUpper, CblasTrans, rows, blas_int(panel.cols), 1,
                panel.row<float>(0), blas_int(panel.stride), 1, sum.data(), rows);
  });
}

/// Arguments: the order, and whether all values are wanted.
void eigenpairs(benchmark::State& state, Context& context) {
  Job job(context);
  Backend& device = job.device();
  const Index order = state.range(0);
  const Array matrix = walk_like_matrix(device, order);
  const bool all = state.range(1) != 0;
  // A reduction takes 4n³/3 operations.
  state.SetLabel("64-bit");
  time_stage(state, device, all ? "flop" : "solves",
             all ? entries(matrix) * static_cast<double>(order) * 4 / 3 : 1,
             [&] { solve(job, matrix, 10, all); });
}

void filter(benchmark::State& state, Context& context) {
  Job job(context);
  Array matrix = Array::zeros(job.device(), 3000, 3000);
  Array spare(job.device(), 3000, 3000);
  time_stage(state, job.device(), "bytes", 48 * entries(matrix),
             [&] { filter_both_sides(job.device(), {.alpha = 0.01}, matrix, spare); });
}

void sketch(benchmark::State& state, Context& context) {
  Job job(context);
  const Array parameters(job.device(), 1, 25'000'000, ElementType::float32);
  job.device().zero(parameters);
  const Array sums = Array::zeros(job.device(), 1, 30'000);
  time_stage(state, job.device(), "bytes", 4 * entries(parameters),
             [&] { job.device().add_sketch(std::array{Parameters{parameters}}, 0, sums); });
}

/// The ReLU map of one tile, and the product before it, each in entries a second.
void kernel_tile(benchmark::State& state, Context& context) {
  constexpr Index kEdge = 768;
  Job job(context);
  Backend& device = job.device();
  const Array data(device, 2 * kEdge, 784, ElementType::float32);
  device.noise({}, data);
  const UnitRows rows(device, job.budget, data, ElementType::float32);
  const Array cosines(device, kEdge, kEdge);
  const Array out(device, 2 * kEdge, kEdge, ElementType::float32);
  const auto multiply = [&] {
    device.product(rows_of(rows.unit, 0, kEdge), rows_of(rows.unit, kEdge, kEdge), {}, cosines);
  };
  const KernelTile tile{rows_of(data, 0, kEdge),
                        rows_of(data, kEdge, kEdge),
                        rows.norms.values(),
                        rows.norms.values() + kEdge,
                        cosines,
                        1,
                        false,
                        false,
                        3e-6,
                        8e-6};
  const auto map_and_mirror = [&] {
    device.kernel_map(formula_of({Activation::Kind::relu}), tile, rows_of(out, 0, kEdge));
    device.transpose(rows_of(out, 0, kEdge), rows_of(out, kEdge, kEdge));
  };
  multiply();
  time_stage(state, device, "entries", entries(cosines),
             [&] { state.range(0) == 0 ? multiply() : map_and_mirror(); });
}

}  // namespace

void add_stages(const std::string& device) {
  add(device, "noise", noise);
  add(device, "walk", walk);
  add(device, "whiten", whiten);
  add(device, "filter", filter);
  add(device, "sketch", sketch);
  add(device, "gram", gram)->ArgNames({"rows", "mode"})->ArgsProduct({{40, 500, 3000}, {0, 1, 2}});
  if (device == "cpu")
    add(device, "gram_by_blas", gram_by_blas)->ArgName("rows")->ArgsProduct({{40, 500, 3000}});
  add(device, "kernel_tile", kernel_tile)->ArgName("map")->DenseRange(0, 1);
  add(device, "eigenpairs", eigenpairs)->ArgNames({"order", "all"})->ArgsProduct({{3000}, {0, 1}});
}

}  // namespace gramscope::bench
