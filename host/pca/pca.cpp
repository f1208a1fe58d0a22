// PCA of a source: one pass that sums the Gram matrix, layer by layer, then components and verdict.
#include "gramscope/pca.hpp"

#include <cmath>
#include <numeric>

#include "core/products.hpp"
#include "core/symmetric.hpp"
#include "core/text.hpp"
#include "pca/components.hpp"
#include "pca/data_sum.hpp"
#include "pca/layer_memo.hpp"
#include "pca/projection.hpp"
#include "verdict/verdict.hpp"

namespace gramscope {
namespace {

using namespace detail;

struct Group {
  std::string name;
  Region region;
};

std::vector<Group> groups_of(const Source& source) {
  std::vector<Group> groups;
  Index col = 0;
  for (const Part& part : source.parts()) {
    const Index count =
        std::reduce(part.shape.begin(), part.shape.end(), Index{1}, std::multiplies());
    if (count == 0) continue;
    if (groups.empty() || groups.back().name != part.group)
      groups.push_back({part.group, {0, col, source.rows(), 0}});
    groups.back().region.cols += count;
    col += count;
  }
  if (col != source.cols())
    reject("the parts of {} have {} columns, not {}", source.name(), col, source.cols());
  return groups;
}

/// What one pass over some columns yields.
struct Summed {
  CentredGram gram;
  Array steps;  ///< As `StepMoments` describes them.

  void add(Backend& device, const Summed& other) {
    device.combine(1, other.gram.matrix, 1, gram.matrix);
    device.combine(1, other.steps, 1, steps);
    gram.floor.resize(std::max(gram.floor.size(), other.gram.floor.size()));
    for (std::size_t k = 0; k < other.gram.floor.size(); ++k) gram.floor[k] += other.gram.floor[k];
    gram.trace_error = std::max(gram.trace_error, other.gram.trace_error);
  }

  /// Writes itself, or reads itself where it is empty.
  void pass_through(Archive& archive, Backend& device, Index rows) {
    for (const auto& [array, height] : {std::pair{&gram.matrix, rows}, {&steps, 2}}) {
      std::vector<double> values = download_values(device, *array);
      archive(values);
      if (std::ssize(values) != height * rows) reject("the restart state is damaged");
      if (array->data == nullptr) *array = upload(device, view_of(values.data(), height, rows));
    }
    archive(gram.floor, gram.trace_error);
  }
};

class Analysis {
 public:
  /// `source` only describes the rows and columns.
  Analysis(Job& job, const Source& source, const PcaOptions& options)
      : job_(job), source_(source), options_(options) {
    result_.input = source.name();
    result_.options = options;
    result_.steps = source.steps();
    if (!result_.steps.empty() &&
        (std::ssize(result_.steps) != source.rows() ||
         std::ranges::adjacent_find(result_.steps, std::greater_equal()) != result_.steps.end())) {
      reject("the steps of {} must rise, one for each row", source.name());
    }
    for (Index row = 0; row < source.rows() && !source.row_name(0).starts_with("row "); ++row) {
      result_.row_names.push_back(source.row_name(row));
    }
  }

  PcaResult run(Panels& panels) {
    SharedSum shared(job_, identity_of(source_, options_));
    if (options_.project == 0) {
      analyse(panels, shared);
    } else {
      if (options_.per_layer)
        reject("a projection mixes the layers, so it excludes per-layer results");
      const Region whole = panels.whole();
      check_pca_job(job_, whole.rows, std::min(whole.cols, std::max<Index>(options_.project, 1)),
                    options_, 0);
      // Rows are only centred here, and bfloat16 would lose the steps between them.
      const ElementType products = choose_products(
          job_, options_.precision == Precision::fast ? Precision::mixed : options_.precision);
      Projection projection =
          project(job_, shared, panels, options_.project, products, options_.seed);
      stored_rounding_ = std::move(projection.rounding);
      job_.run.notes.push_back(fmt::format(
          "projected {} onto {}, so eigenvalues are estimates within about {:.2g}%",
          counted(whole.cols, "dimension"), counted(options_.project, "Gaussian direction"),
          200 * std::sqrt(2 / static_cast<double>(options_.project))));
      SharedSum alone(job_);
      analyse(*panels_of(job_, projection.rows), alone);
      result_.dims = whole.cols;
    }
    if (!result_.verdict.withheld.empty()) {
      job_.run.warnings.push_back(
          (result_.verdict.random_walk ? "no model is fitted: " : "no random-walk verdict: ") +
          result_.verdict.withheld);
    }
    result_.run = job_.finish();
    return std::move(result_);
  }

 private:
  void analyse(Panels& panels, SharedSum& shared) {
    const Region whole = panels.whole();
    if (whole.rows > whole.cols) {
      if (options_.per_layer) reject("per-layer results need at least as many dimensions as rows");
      shared.note_unshared("PCA of more rows than dimensions");
      static_cast<Components&>(result_) = tall_components(job_, panels, options_);
      if (options_.verdict) result_.verdict = no_verdict("there are more rows than dimensions");
      return;
    }
    Summed total = sum_groups(panels, shared);
    static_cast<Components&>(result_) = components_of(job_, total.gram, whole.cols, options_);
    if (options_.verdict) add_verdict(take_trajectory(std::move(total)), whole.cols);
  }

  /// No filter whitens steps of very different lengths, and a handful of rows cannot choose one.
  /// Their rounding averages out over many dimensions, and with few, float64 is cheap.
  Precision needed_precision(Region whole) const {
    constexpr Index kFewDims = 1'000'000;
    constexpr Index kFewRows = 8;
    if (options_.precision != Precision::mixed || whole.cols > kFewDims) return options_.precision;
    std::vector<Index> gaps;
    for (Index row = 1; row < std::ssize(result_.steps); ++row)
      gaps.push_back(result_.steps[row] - result_.steps[row - 1]);
    const bool uneven = !gaps.empty() && std::ranges::max(gaps) / 8 >= std::ranges::min(gaps);
    if (!uneven && whole.rows >= kFewRows) return Precision::mixed;
    job_.run.notes.emplace_back("the rows are few or unevenly spaced, so products are float64");
    return Precision::float64;
  }

  Summed sum_groups(Panels& panels, SharedSum& shared) {
    Backend& device = job_.device();
    const Region whole = panels.whole();
    const ElementType products = choose_products(job_, needed_precision(whole));
    const double fixed = options_.per_layer
                             ? 2 * bytes_of(whole.rows, whole.rows) + verdict_bytes(whole.rows)
                             : WhitenedSum::fixed_bytes(whole.rows);
    check_pca_job(job_, whole.rows, whole.cols, options_, fixed);
    if (options_.verdict && device.space() != MemorySpace::host)
      job_.set_aside_on_host(verdict_bytes(whole.rows), "the verdict");
    const double column_bytes = WhitenedSum::column_bytes(whole.rows, products) +
                                static_cast<double>(whole.rows * panels.bytes_per_entry());
    const Index width = job_.panel_size(whole.cols, column_bytes, fixed);

    const std::vector<Group> groups =
        options_.per_layer ? groups_of(source_) : std::vector<Group>{{"", whole}};
    Plan plan = plan_of_pca(job_, whole, Tiling::by_columns(whole, width),
                            fixed + column_bytes * static_cast<double>(width), options_);
    plan.traffic *= static_cast<double>(groups.size());
    job_.announce(plan);

    DataSum sum(job_, panels, products, width, options_.verdict || options_.per_layer);
    Summed total;
    const auto pass_finished = [&](Archive archive) {
      total.pass_through(archive(result_.layers), device, whole.rows);
      return archive.take();
    };
    if (shared.finished() > 0) pass_finished(Archive(shared.memo()));
    for (Index index = shared.finished(); index < std::ssize(groups); ++index) {
      const Group& group = groups[index];
      job_.begin("gram");
      ColumnSum columns = sum.start(group.region);
      columns.memo = [&] { return index > 0 ? pass_finished({}) : ""; };
      columns.last = index + 1 == std::ssize(groups);
      shared.run(columns);
      Summed part{sum.finish(shared.coarsest_products(products)), sum.take_steps()};
      if (options_.per_layer) add_layer(group, part);
      if (total.steps.data == nullptr) {
        total = std::move(part);
      } else {
        total.add(device, part);
      }
    }
    const double variance = trace_of(device, total.gram.matrix);
    const double motion = device.sum(rows_of(total.steps, 0, 1));
    for (Layer& layer : result_.layers) {
      layer.variance_share = variance > 0 ? layer.variance_share / variance : 0;
      layer.motion_share = motion > 0 ? layer.motion_share / motion : 0;
    }
    return total;
  }

  Trajectory trajectory_of(const Summed& summed) const {
    Backend& device = job_.device();
    Trajectory trajectory{download(device, summed.gram.matrix),
                          {},
                          download_values(device, rows_of(summed.steps, 0, 1)),
                          stored_rounding_.empty()
                              ? download_values(device, rows_of(summed.steps, 1, 1))
                              : stored_rounding_};
    for (Index row = 0; row < trajectory.rows(); ++row) {
      trajectory.steps.push_back(
          static_cast<double>(result_.steps.empty() ? row : result_.steps[row] - result_.steps[0]));
    }
    return trajectory;
  }

  /// Frees the device's copy.
  Trajectory take_trajectory(Summed&& summed) const {
    return trajectory_of(Summed(std::move(summed)));
  }

  SoundRows sound_rows(const Trajectory& trajectory) const {
    return find_sound_rows(trajectory, [&](Index row) { return source_.row_name(row); });
  }

  /// The shares are still absolute.
  void add_layer(const Group& group, const Summed& part) {
    Layer layer{group.name,
                group.region.cols,
                trace_of(job_.device(), part.gram.matrix),
                job_.device().sum(rows_of(part.steps, 0, 1)),
                {}};
    if (options_.verdict) {
      job_.begin("layers");
      const Trajectory trajectory = trajectory_of(part);
      layer.verdict =
          judge(job_, trajectory, sound_rows(trajectory).rows, layer.dims, nullptr, options_.seed);
    }
    result_.layers.push_back(std::move(layer));
  }

  void add_verdict(const Trajectory& trajectory, Index dims) {
    job_.begin("verdict");
    for (Index row = 0; row < trajectory.rows(); ++row) {
      if (row > 0) result_.step_lengths.push_back(std::sqrt(trajectory.motion[row]));
      result_.start_distances.push_back(
          std::sqrt(std::max(0.0, trajectory.squared_distance(0, row))));
    }
    const SoundRows sound = sound_rows(trajectory);
    if (result_.total_variance > 0)
      std::ranges::copy(sound.warnings, std::back_inserter(job_.run.warnings));
    result_.verdict = judge(job_, trajectory, sound.rows, dims, &result_, options_.seed);
  }

  Job& job_;
  const Source& source_;
  const PcaOptions& options_;
  std::vector<double> stored_rounding_;  ///< Of the original rows, after a projection.
  PcaResult result_;
};

}  // namespace

PcaResult pca(Context& context, ConstMatrixView data, const PcaOptions& options) {
  Job job(context);
  return Analysis(job, MatrixSource(data), options).run(*panels_of(job, data));
}

PcaResult pca(Context& context, const Source& source, const PcaOptions& options) {
  Job job(context);
  return Analysis(job, source, options).run(*panels_of(job, source));
}

}  // namespace gramscope
