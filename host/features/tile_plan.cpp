#include "features/tile_plan.hpp"

#include "core/cost_model.hpp"
#include "core/text.hpp"
#include "features/derived.hpp"
#include "features/rows.hpp"
#include "math/split_float16.hpp"

namespace gramscope::detail {

Arithmetic kernel_arithmetic(const Hardware& hardware, const KernelOptions& options, Index rows,
                             Index cols) {
  if (options.features < 0 || options.features > kMaxNoiseRows) {
    reject("features must be between 0 and {}, not {}", format_count(kMaxNoiseRows),
           options.features);
  }
  // A jump in σ would turn bfloat16's rounding into wrong features, and layers magnify it so much
  // that most entries would be done again.
  const bool too_coarse =
      options.precision == Precision::fast && (options.features > 0 || is_network(options));
  Arithmetic arithmetic =
      plain_arithmetic(hardware, too_coarse ? Precision::mixed : options.precision);
  if (too_coarse) {
    arithmetic.notes.push_back(
        fmt::format("{}, precision fast runs as mixed",
                    is_network(options) ? "for the kernel of a network" : "with random features"));
  }
  // Split rows take three times the memory, which must not be what a tight job lacks.
  arithmetic.split =
      arithmetic.product == ElementType::float32 && options.features == 0 &&
      hardware.device.tensor_cores && cols <= kLongestSplitRow &&
      UnitRows::bytes(rows, cols, ElementType::float16) <= hardware.budget.available() / 2;
  if (arithmetic.split) arithmetic.product = ElementType::float16;
  return arithmetic;
}

Index TilePlan::tiles_in_set() const {
  const Index down = ceil_div(height, edge);
  return symmetric ? down * (down + 1) / 2 : down * ceil_div(width, edge);
}

double TilePlan::entries() const {
  return bytes_of(sets * height, width) / 8 / (symmetric ? 2 : 1);
}

TilePlan plan_tiles(const Hardware& hardware, Index left_rows, std::optional<Index> right_rows,
                    Index cols, const KernelOptions& options) {
  constexpr Index kSmallestEdge = 24;
  constexpr Index kTilesForEachRank = 4;
  TilePlan plan{.height = left_rows / options.batch,
                .width = right_rows.value_or(left_rows) / options.batch,
                .symmetric = !right_rows,
                .edge = 256 * kSmallestEdge,
                .sets = options.batch};
  const Index panel = std::min(kFeaturePanel, options.features);
  // The sums, and two more tiles that a caller may need.
  const auto bytes = [&](Index sets) {
    const Index height = std::min(plan.edge, plan.height);
    return 3 * bytes_of(sets * height, plan.most_cols()) +
           bytes_of(3 * sets * std::max(height, plan.most_cols()) + cols, panel);
  };
  // Exact tiles should stay in the cache. Features are made anew for each tile, so larger is
  // better.
  const double ideal =
      options.features > 0 ? 0x1p30 : 3.0 * static_cast<double>(hardware.device.ideal_panel_bytes);
  const double allowed = std::min(hardware.budget.available(), ideal);
  while (plan.edge > kSmallestEdge && bytes(1) > allowed) plan.edge /= 2;
  while (hardware.ranks > 1 && plan.edge > 8 * kSmallestEdge &&
         plan.tiles_in_set() < kTilesForEachRank * hardware.ranks)
    plan.edge /= 2;
  hardware.budget.require(bytes(1), "the data with the smallest tile of its kernel");
  if (std::max(plan.height, plan.width) <= std::min(plan.edge, kLargestBatched)) {
    while (plan.group < options.batch && bytes(2 * plan.group) <= allowed) plan.group *= 2;
    plan.group = std::min(plan.group, options.batch);
  }
  plan.bytes = bytes(plan.group);
  return plan;
}

KernelCost cost_of_tiles(const Hardware& hardware, const TilePlan& tiles, Index cols,
                         const KernelOptions& options, const Arithmetic& arithmetic,
                         Index activations) {
  // What one layer of a closed form costs for each entry, as operations of a float32 product.
  constexpr double kMapOperations = 300;
  constexpr double kSplitTerms = 3;
  const Traits& device = hardware.device;
  const auto count = static_cast<double>(activations);
  const auto features = static_cast<double>(options.features);
  const auto length = static_cast<double>(cols);
  const double entries = tiles.entries();
  const Index edge = tiles.most_cols();
  if (options.features > 0) {
    // Each tile makes the features of its two sets of rows again.
    const double made = 2 * entries / static_cast<double>(edge) * features * count;
    const double operations = 2 * entries * features * count;
    return {operations, product_seconds(device, operations + made * (2 * length + kMapOperations),
                                        arithmetic.product, edge)};
  }
  const double operations = 2 * entries * length;
  const double mapped = entries * count * static_cast<double>(options.depth);
  const double map_rate =
      arithmetic.product == ElementType::float64 ? device.float64_rate : device.float32_rate;
  return {operations, product_seconds(device, operations * (arithmetic.split ? kSplitTerms : 1),
                                      arithmetic.product, edge) +
                          mapped * kMapOperations / map_rate};
}

}  // namespace gramscope::detail
