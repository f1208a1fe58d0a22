// Which reader or writer a public call needs.
#include "gramscope/files.hpp"

#include "core/text.hpp"
#include "io/npy.hpp"
#include "walk/process.hpp"

namespace gramscope {

using namespace detail;

std::unique_ptr<Source> open_matrix(const std::filesystem::path& path) {
  return matrix_of(read_npy(open_file(path)));
}

void save_trajectory(Context& context, const Walk& walk, const std::filesystem::path& path,
                     ElementType type) {
  check_walk(walk);
  if (type == ElementType::bfloat16) reject("a trajectory is saved as float32 or float64");
  Job job(context);
  NpyWriter writer(path, npy_descr(type), {walk.steps, walk.dims});
  WalkPanels(job, walk, type).for_each_on_host([&](Region region, ConstMatrixView panel) {
    writer.write(region.row, region.col, panel);
  });
  writer.finish();
}

}  // namespace gramscope
