// The public kernel functions: checks, loading, and delivering tiles to their outputs.
#include "gramscope/kernel.hpp"

#include "core/options.hpp"
#include "core/text.hpp"
#include "features/feature_count.hpp"
#include "features/network.hpp"

namespace gramscope {
namespace {

using namespace detail;

/// A set of rows to evaluate on. Those given as a view on the device may be used where they lie.
struct Input {
  Input(Job& job, ConstMatrixView matrix) : panels(panels_of(job.backends, matrix)), view(matrix) {}
  Input(Job& job, const Source& source)
      : panels(panels_of(job.backends, source, job.log)), name(source.name()) {}

  void load(Job& job, ElementType least, bool writable) {
    if (!writable && view.rows > 0 && view.cols > 0 && view.space == job.device().space() &&
        size_of(view.type) >= size_of(least)) {
      return;
    }
    copy = load_rows(job, *panels, least);
    view = copy;
  }

  void prepare(Job& job, ElementType products) {
    rows.emplace(job.device(), job.budget, view, products);
    if (!rows->finite)
      reject_non_finite(job.backends, job.progress, *panels, Tiling::by_rows(panels->whole(), 256));
  }

  std::unique_ptr<Panels> panels;
  std::string name = "the matrix";
  ConstMatrixView view;
  Array copy;
  std::optional<UnitRows> rows;
};

void prepare_inputs(Job& job, Input& data, Input* against, const KernelOptions& options) {
  const Region whole = data.panels->whole();
  const ElementType products = choose_kernel_products(
      job.device(), job.budget, job.log, precision_for(options, job.log), options.features,
      whole.rows + (against != nullptr ? against->panels->whole().rows : 0), whole.cols);
  // Both sides need one type, and normalising must not round more than the products do.
  const bool wide = (options.normalize && products == ElementType::float64) ||
                    data.panels->type() == ElementType::float64 ||
                    (against != nullptr && against->panels->type() == ElementType::float64);
  job.progress.begin("read");
  std::optional<Normalization> normalization;
  for (Input* input : {&data, against}) {
    if (input == nullptr) continue;
    input->load(job, wide ? ElementType::float64 : ElementType::float32, options.normalize);
    if (options.normalize) {
      if (!normalization) normalization = normalization_of(job.device(), input->view);
      normalize(job.backends, job.budget, *normalization, input->copy);
    }
    input->prepare(job, products);
  }
}

/// The shape of an output.
Region check_shapes(const Input& data, const Input* against, const KernelOptions& options) {
  const Region left = data.panels->whole();
  const Region right = against != nullptr ? against->panels->whole() : left;
  if (left.cols != right.cols) {
    reject("the two sets differ in their columns: {} against {}", left.cols, right.cols);
  }
  for (const Index rows : {left.rows, right.rows}) {
    if (options.batch < 1 || rows % options.batch != 0) {
      reject("{} cannot be split into a batch of {} equal sets", counted(rows, "row"),
             options.batch);
    }
  }
  if (options.normalize && options.batch > 1) {
    reject("a batch cannot be normalised as one; normalise each set first");
  }
  return {0, 0, left.rows, right.rows / options.batch};
}

MatrixView block_at(MatrixView matrix, Region place) {
  return matrix.block(place.row, place.col, place.rows, place.cols);
}

/// `buffer` as a contiguous matrix of the region's shape.
MatrixView staged(const Array& buffer, Region place, ElementType type) {
  return {buffer.data, place.rows, place.cols, place.cols, type, buffer.space};
}

void evaluate(Job& job, Input& data, Input* against, std::span<const KernelOutput> outputs,
              const KernelOptions& options) {
  Backend& device = job.device();
  const Region shape = check_shapes(data, against, options);
  for (const KernelOutput& output : outputs) {
    check_kernel_output(job.backends, output.matrix, shape.rows, shape.cols);
    check_network(options, output.activation);
  }
  prepare_inputs(job, data, against, options);
  const UnitRows& left = *data.rows;
  const UnitRows& right = against != nullptr ? *against->rows : left;
  std::vector<PreparedActivation> activations;
  for (const KernelOutput& output : outputs) {
    const bool narrow_features = options.features > 0 && left.unit.type != ElementType::float64;
    activations.push_back(
        prepare_kernel(job, job.budget, output.activation, options, left, right,
                       narrow_features ? ElementType::float32 : output.matrix.type));
  }

  job.progress.begin("kernel");
  const bool any_remote = std::ranges::any_of(
      outputs, [&](const KernelOutput& output) { return output.matrix.space != device.space(); });
  if (!any_remote && options.features == 0 && options.batch == 1 &&
      write_fused_kernels(device, job.budget, job.progress.callback(), left, right, activations,
                          outputs)) {
    return;
  }
  const TilePlan plan = plan_tiles(
      device, job.budget, left.data.rows,
      against != nullptr ? std::optional(right.data.rows) : std::nullopt, left.data.cols, options);
  KernelTiles tiles(device, job.progress, left, right, options, plan);
  const Array tile_buffer(device, any_remote ? plan.most_rows() : 0, plan.most_cols());
  const Array mirror_buffer(device, tile_buffer.rows, tile_buffer.cols);
  tiles.for_each([&](Region place) {
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const MatrixView out = outputs[index].matrix;
      const bool remote = out.space != device.space();
      const MatrixView tile = remote ? staged(tile_buffer, place, out.type) : block_at(out, place);
      const std::optional<Region> twin = tiles.mirror_place();
      MatrixView mirror;
      if (twin) mirror = remote ? staged(mirror_buffer, *twin, out.type) : block_at(out, *twin);
      tiles.map(activations[index], tile, mirror);
      if (remote) device.copy(tile, block_at(out, place));
      if (remote && twin) device.copy(mirror, block_at(out, *twin));
    }
  });
}

/// Gives the result memory of its own for its kernels, which lie one after another.
void place_kernels(Job& job, bool on_device, Region shape, KernelResult& result) {
  const ElementType type =
      result.options.precision == Precision::float64 ? ElementType::float64 : ElementType::float32;
  const Index count = std::ssize(result.kernels);
  const double bytes =
      bytes_of(shape.rows, shape.cols) / 8 * static_cast<double>(count * size_of(type));
  const std::string what =
      fmt::format("a kernel of {} × {}", format_count(shape.rows), format_count(shape.cols));
  // The data as it is held and as it is multiplied, with room for tiles.
  const double working = 3 * bytes_of(shape.rows + shape.cols, result.dims) + 0.1 * bytes;
  if (on_device && bytes + working > job.budget.available()) {
    job.log.warn(Topic::memory, what + " does not fit on the GPU, so it lies on the host");
    on_device = false;
  }
  on_device ? job.budget.reserve(bytes, what) : job.budget.reserve_on_host(bytes, what);
  Backend& owner = on_device ? job.device() : job.host();
  const std::shared_ptr<void> memory =
      owner.runtime().allocate_shared(std::max<Index>(static_cast<Index>(bytes), 1));
  const MatrixView all{memory.get(), count * shape.rows, shape.cols, shape.cols,
                       type,         owner.space()};
  for (Index index = 0; index < count; ++index)
    result.kernels[index].matrix = rows_of(all, index * shape.rows, shape.rows);
  result.memory = memory;
}

template <class Data>
KernelResult kernel_in_own_memory(Context& context, const Data& data, const Data* against,
                                  const std::vector<Activation>& activations,
                                  const KernelOptions& options) {
  Job job(context);
  Input left(job, data);
  std::optional<Input> right;
  if (against != nullptr) right.emplace(job, *against);
  Input* other = right ? &*right : nullptr;
  const Region shape = check_shapes(left, other, options);
  if (options.finite_spectrum && (options.features == 0 || options.batch > 1 || other != nullptr)) {
    reject("{} needs random features, and the kernel of one set of rows with itself",
           option::finite_spectrum());
  }
  KernelResult result{
      left.name, right ? right->name : "", left.panels->whole().cols, 0, {}, options, {}, {}};
  for (const Activation& activation : activations) result.kernels.push_back({activation, {}});
  place_kernels(job, options.keep_on_device && job.device().space() == MemorySpace::device, shape,
                result);
  evaluate(job, left, other, result.kernels, options);
  result.tau = left.rows->mean_square;
  if (options.finite_spectrum)
    result.finite_spectra =
        finite_spectra(job, job.budget, *left.rows, activations, options.features);
  result.run = job.finish();
  return result;
}

}  // namespace

RunInfo kernel(Context& context, ConstMatrixView data, std::span<const KernelOutput> outputs,
               const KernelOptions& options) {
  Job job(context);
  Input input(job, data);
  evaluate(job, input, nullptr, outputs, options);
  return job.finish();
}

RunInfo kernel(Context& context, ConstMatrixView data, ConstMatrixView against,
               std::span<const KernelOutput> outputs, const KernelOptions& options) {
  Job job(context);
  Input left(job, data);
  Input right(job, against);
  evaluate(job, left, &right, outputs, options);
  return job.finish();
}

KernelResult kernel(Context& context, const Source& data, const Source* against,
                    const std::vector<Activation>& activations, const KernelOptions& options) {
  KernelResult result = kernel_in_own_memory(context, data, against, activations, options);
  result.reading = data.opened_with.text;
  return result;
}

KernelResult kernel(Context& context, ConstMatrixView data, const ConstMatrixView* against,
                    const std::vector<Activation>& activations, const KernelOptions& options) {
  return kernel_in_own_memory(context, data, against, activations, options);
}

KernelResult to_host(const KernelResult& result) {
  if (result.kernels.empty() || result.kernels[0].matrix.space == MemorySpace::host) return result;
  Context context({.device = result.run.device.substr(0, result.run.device.find(' '))});
  Job job(context);
  KernelResult copy = result;
  place_kernels(job, false, {0, 0, result.kernels[0].matrix.rows, result.kernels[0].matrix.cols},
                copy);
  for (std::size_t index = 0; index < copy.kernels.size(); ++index)
    job.device().copy(result.kernels[index].matrix, copy.kernels[index].matrix);
  return copy;
}

RunInfo random_features(Context& context, ConstMatrixView data, const KernelOutput& output,
                        const KernelOptions& options) {
  constexpr Index kEdge = 1024;
  Job job(context);
  Backend& device = job.device();
  const MatrixView out = output.matrix;
  Input input(job, data);
  check_kernel_output(job.backends, out, data.rows, out.cols);
  prepare_inputs(
      job, input, nullptr,
      {.precision = options.precision, .features = out.cols, .normalize = options.normalize});
  check_range(PreparedActivation(device, output.activation), input.rows->longest, out.type);

  job.progress.begin("features");
  const Index height = std::min(kEdge, out.rows);
  const Index width = std::min(kEdge, out.cols);
  job.budget.require(bytes_of(2 * height + data.cols, width), "making features");
  FeatureMaker maker(device, *input.rows, options.seed, height, width);
  const Array buffer(device, height, width, out.type);
  for (Index col = 0; col < out.cols; col += width) {
    maker.draw(col, std::min(width, out.cols - col));
    for (Index row = 0; row < out.rows; row += height) {
      const Region place{row, col, std::min(height, out.rows - row),
                         std::min(width, out.cols - col)};
      maker.make(*input.rows, row, output.activation, staged(buffer, place, out.type));
      device.copy(staged(buffer, place, out.type), block_at(out, place));
      job.progress.report(col, out.cols);
    }
  }
  return job.finish();
}

}  // namespace gramscope
