#include "walk/process.hpp"

#include <cmath>

#include "core/text.hpp"

namespace gramscope {
namespace detail {

void check_walk(const Walk& walk) {
  if (walk.steps < 1 || walk.steps > kMaxNoiseRows) {
    reject("steps must be between 1 and {}, not {}", format_count(kMaxNoiseRows), walk.steps);
  }
  constexpr Index kMostDims = Index{1} << 53;
  if (walk.dims < 1 || walk.dims > kMostDims) {
    reject("dims must be between 1 and {}, not {}", format_count(kMostDims), walk.dims);
  }
  if (!(std::abs(walk.momentum) <= 1)) {
    reject("momentum {} diverges: it must be between -1 and 1", walk.momentum);
  }
  if (!(walk.alpha >= 0 && walk.alpha <= 2 * (1 + walk.momentum))) {
    reject("alpha {} diverges: with momentum {} it must be between 0 and {}", walk.alpha,
           walk.momentum, 2 * (1 + walk.momentum));
  }
  constexpr double kLargestDrift = 1e12;
  if (!(walk.drift >= 0 && walk.drift <= kLargestDrift)) {
    reject("drift is a length, and must be between 0 and {:g}, not {}", kLargestDrift, walk.drift);
  }
  if (!(walk.decay >= 0 && std::isfinite(walk.decay))) {
    reject("decay must be finite and not negative, since growing steps diverge; it is {}",
           walk.decay);
  }
}

Forcing forcing_of(const Walk& walk) {
  const double scale = 1 / std::sqrt(static_cast<double>(walk.dims));
  return {.scale = scale, .decay = walk.decay, .drift = walk.drift * scale};
}

void WalkPanels::for_each(const Tiling& tiling, const Visit& visit) {
  Backend& device = job_.device();
  const Array buffer = Array::panel(device, tiling.height(), tiling.width(), type_);
  const Array phases(device, 2, tiling.width());
  for (Index index = 0; index < tiling.count(); ++index) {
    const Region region = tiling[index];
    const MatrixView panel = buffer.block(0, 0, region.rows, region.cols);
    if (region.row == 0) device.zero(phases);
    device.walk({walk_.seed, Purpose::steps, region.row, region.col}, recurrence_of(walk_),
                forcing_of(walk_), cols_of(phases, 0, region.cols), panel);
    visit(region, panel);
  }
}

void WalkPanels::for_each_on_host(const Visit& visit) {
  const auto [shorter, longer] = std::minmax(walk_.steps, walk_.dims);
  const Index size = job_.panel_size(longer, 2 * bytes_of(shorter + 2, 1), 0);
  const Tiling tiling =
      walk_.steps > walk_.dims ? Tiling::by_rows(whole(), size) : Tiling::by_columns(whole(), size);
  const Array buffer(job_.host(), tiling.height(), tiling.width(), type_);
  job_.begin("trajectory");
  Index done = 0;
  for_each(tiling, [&](Region region, ConstMatrixView panel) {
    const MatrixView on_host = buffer.block(0, 0, region.rows, region.cols);
    job_.device().copy(panel, on_host);
    visit(region, on_host);
    job_.report(static_cast<double>(++done) / static_cast<double>(tiling.count()));
  });
}

}  // namespace detail

void generate_trajectory(Context& context, const Walk& walk, MatrixView out) {
  using namespace detail;
  check_walk(walk);
  Job job(context);
  job.check_view(out, "the trajectory");
  if (out.rows != walk.steps || out.cols != walk.dims || out.type == ElementType::bfloat16) {
    reject("the trajectory needs a float32 or float64 matrix of {} × {}", walk.steps, walk.dims);
  }
  Backend& device = job.device();
  if (out.space != device.space()) {
    WalkPanels(job, walk, out.type).for_each_on_host([&](Region region, ConstMatrixView panel) {
      job.host().copy(panel, out.block(region.row, region.col, region.rows, region.cols));
    });
    return;
  }
  const Index width = job.panel_size(walk.dims, bytes_of(2, 1), 0);
  const Array phases(device, 2, width);
  for (Index col = 0; col < walk.dims; col += width) {
    const Index count = std::min(width, walk.dims - col);
    device.zero(phases);
    device.walk({walk.seed, Purpose::steps, 0, col}, recurrence_of(walk), forcing_of(walk),
                cols_of(phases, 0, count), cols_of(out, col, count));
  }
}

}  // namespace gramscope
