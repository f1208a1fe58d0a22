#include "core/text.hpp"
#include "gramscope/files.hpp"
#include "io/arrays/npy.hpp"
#include "walk/trajectory.hpp"

namespace gramscope {

void save_trajectory(Context& context, const Walk& walk, const std::filesystem::path& path,
                     ElementType type) {
  using namespace detail;
  check_walk(walk);
  if (!is_wide(type)) reject("a trajectory is saved as float32 or float64");
  Job job(context);
  WalkPanels panels(job, walk, type);
  NpyWriter writer(path, npy_descr(type), {walk.steps, walk.dims});
  panels.for_each_on_host(
      [&](Region region, ConstMatrixView panel) { writer.write(region.row, region.col, panel); });
  writer.finish();
}

}  // namespace gramscope
