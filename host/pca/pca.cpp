// PCA of a source: one pass that sums the Gram matrix, layer by layer, then components and verdict.
#include "gramscope/pca.hpp"

#include <cmath>
#include <numeric>

#include "core/products.hpp"
#include "core/symmetric.hpp"
#include "core/text.hpp"
#include "distributed/driver.hpp"
#include "pca/components.hpp"
#include "pca/identity.hpp"
#include "pca/layer_archive.hpp"
#include "pca/projection.hpp"
#include "verdict/finding.hpp"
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

void add_to(CentredGram& total, CentredGram& part, Backend& device) {
  device.axpby(1, part.matrix, 1, total.matrix);
  device.axpby(1, part.moments, 1, total.moments);
  std::vector<double>& weights = total.envelope.weights();
  std::ranges::transform(weights, part.envelope.weights(), weights.begin(), std::plus());
  total.trace_error = std::max(total.trace_error, part.trace_error);
}

/// Writes `gram` to the archive, or reads it from there if it is empty.
void serialize(Archive& archive, CentredGram& gram, Backend& device, Index rows,
               ElementType products) {
  if (gram.matrix.data == nullptr)
    gram = {.matrix = Array::zeros(device, rows, rows),
            .moments = Array::zeros(device, kStepMoments, rows)};
  const MatrixView moments =
      archive.version() == 1 ? without_norms(device, gram.moments) : MatrixView(gram.moments);
  for (const MatrixView& part : {MatrixView(gram.matrix), moments}) {
    std::vector<double> values = download_values(device, part);
    archive(values);
    if (std::ssize(values) != part.rows * rows) reject("the restart state is damaged");
    device.copy(view_of(values.data(), part.rows, rows), part);
  }
  if (gram.envelope.weights().size() == 1) gram.envelope = RoundingEnvelope(rows);
  std::vector<double> weights = gram.envelope.weights();
  archive(weights, gram.trace_error);
  if (archive.version() == 1) {
    if (products != ElementType::float64) gram.envelope.mark_incomplete();
  } else if (std::exchange(gram.envelope.weights(), weights).size() != weights.size()) {
    reject("the restart state is damaged");
  }
}

class Analysis {
 public:
  /// `source` only describes the rows and columns.
  Analysis(Job& job, const Source& source, const PcaOptions& options)
      : job_(job), source_(source), options_(options) {
    result_.input = source.name();
    result_.options = options;
    result_.reading = source.opened_with;
    result_.training_log = source.training_log;
    result_.steps = options.steps.empty() ? source.steps() : options.steps;
    if (!(options.momentum >= 0 && options.momentum < 1))
      reject("momentum must be at least 0 and below 1, not {}", options.momentum);
    if (!result_.steps.empty() &&
        (std::ssize(result_.steps) != source.rows() ||
         std::ranges::adjacent_find(result_.steps, std::greater_equal()) != result_.steps.end())) {
      reject("the steps of {} must rise, one for each row", source.name());
    }
    for (Index row = 0; row < source.rows() && !source.row_name(0).starts_with("row "); ++row) {
      result_.row_names.push_back(source.row_name(row));
    }
  }

  /// Chooses the products and the panels of the pass over the source, and describes it.
  Plan plan(const Panels& panels) {
    return options_.project != 0 ? plan_projection(panels) : plan_gram(panels);
  }

  PcaResult run(Panels& panels) {
    PanelDriver driver(job_, identity_of(source_, options_));
    if (options_.project == 0) {
      analyse(panels, driver);
    } else {
      const Array projected = project(panels, driver);
      const std::unique_ptr<Panels> small = panels_of(job_.backends, projected);
      PanelDriver local(job_);
      plan_gram(*small);
      analyse(*small, local);
      result_.dims = source_.cols();
    }
    if (!result_.verdict.withheld.empty()) {
      job_.log.warn(Topic::verdict, (result_.verdict.random_walk ? "no model is fitted: "
                                                                 : "no random-walk verdict: ") +
                                        result_.verdict.withheld);
    }
    result_.run = job_.finish();
    return std::move(result_);
  }

 private:
  ProjectionReducer projection_reducer() const {
    return {job_.device(), job_.stop, source_.rows(), options_.project, products_, options_.seed};
  }

  GramReducer gram_reducer() const {
    // The exact steps also show what rounding has done.
    const bool steps =
        options_.verdict || options_.per_layer || job_.log.precision != Precision::float64;
    return {job_.device(), source_.rows(), products_,
            steps ? GramReducer::Moments::steps : GramReducer::Moments::none};
  }

  Plan plan_projection(const Panels& panels) {
    if (options_.per_layer)
      reject("a projection mixes the layers, so it excludes per-layer results");
    const Region whole = panels.whole();
    const Index dims = options_.project;
    check_pca_size(job_.device(), job_.budget, whole.rows,
                   std::min(whole.cols, std::max<Index>(dims, 1)), options_, 0);
    // Rows are only centred here, and bfloat16 would lose the steps between them.
    products_ = choose_products(
        job_.device(),
        options_.precision == Precision::fast ? Precision::mixed : options_.precision, job_.log);
    const PanelCost cost = projection_reducer().cost();
    job_.budget.require(bytes_of(whole.rows, dims), "the projected rows");
    plan_ = plan_panels(panels, cost, job_.budget, job_.backends);
    return {fmt::format("a projection of {} rows from {} onto {}", format_count(whole.rows),
                        format_count(whole.cols), counted(dims, "dimension")),
            plan_.tiling().count(),
            whole.rows,
            plan_.lines,
            plan_.bytes + GramReducer::fixed_bytes(std::min(whole.rows, dims)),
            bytes_of(whole.rows, dims) / 4 * static_cast<double>(whole.cols),
            bytes_of(whole.rows, dims)};
  }

  Array project(Panels& panels, PanelDriver& driver) {
    const Index dims = options_.project;
    job_.budget.reserve(bytes_of(source_.rows(), dims), "the projected rows");
    job_.progress.begin("projection");
    ProjectionReducer reducer = projection_reducer();
    driver.reduce(panels, reducer, plan_);
    auto [rows, moments] = reducer.finish();
    original_moments_ = std::move(moments);
    job_.log.note(
        Topic::precision,
        fmt::format("projected {} onto {}, so eigenvalues are estimates within about {:.2g}%",
                    counted(source_.cols(), "dimension"), counted(dims, "Gaussian direction"),
                    200 * std::sqrt(2 / static_cast<double>(dims))));
    return std::move(rows);
  }

  Plan plan_gram(const Panels& panels) {
    const Region whole = panels.whole();
    if (whole.rows > whole.cols) {
      if (options_.per_layer) reject("per-layer results need at least as many dimensions as rows");
      job_.log.precision = Precision::float64;
      plan_ = plan_tall_pca(panels, options_, job_.budget, job_.backends, job_.log);
      return describe_pca(job_.device(), plan_, options_);
    }
    const ElementType plain =
        data_products(job_.device(), plain_products(job_.device(), options_.precision, job_.log));
    return plan_gram(panels, job_.log.precision == Precision::mixed && float64_costs_little(panels)
                                 ? ElementType::float64
                                 : plain);
  }

  Plan plan_gram(const Panels& panels, ElementType products) {
    const Region whole = panels.whole();
    products_ = job_.log.multiplies_in(products);
    PanelCost cost = gram_reducer().cost();
    if (options_.per_layer)
      cost.fixed_bytes = 2 * bytes_of(whole.rows, whole.rows) + verdict_bytes(whole.rows);
    check_pca_size(job_.device(), job_.budget, whole.rows, whole.cols, options_, cost.fixed_bytes);
    if (options_.verdict && job_.backends.has_gpu())
      job_.budget.reserve_on_host(verdict_bytes(whole.rows), "the verdict");
    plan_ = plan_panels(panels, cost, job_.budget, job_.backends);
    groups_ = options_.per_layer ? groups_of(source_) : std::vector<Group>{{"", whole}};
    Plan plan = describe_pca(job_.device(), plan_, options_);
    plan.panels = 0;
    for (const Group& group : groups_) plan.panels += plan_.over(group.region).tiling().count();
    plan.traffic *= static_cast<double>(groups_.size());
    return plan;
  }

  void analyse(Panels& panels, PanelDriver& driver) {
    Components& components = result_;
    if (plan_.cut == Cut::rows) {
      driver.warn_not_split("PCA of more rows than dimensions");
      components = tall_components(job_, panels, plan_, options_);
      if (options_.verdict) result_.verdict = no_verdict("there are more rows than dimensions");
      return;
    }
    // A resumed run may be in its second pass.
    const Index skipped = driver.finished() % std::ssize(groups_);
    if (driver.finished() > skipped) plan_gram(panels, ElementType::float64);
    CentredGram gram = sum_groups(panels, driver, skipped);
    if (!establish_errors(job_, driver.team(), gram, true)) {
      gram = {};
      result_.layers.clear();
      plan_gram(panels, ElementType::float64);
      gram = sum_groups(panels, driver, 0);
    }
    components = components_of(job_, gram, plan_.whole.cols, options_);
    if (!options_.verdict) return;
    const Trajectory trajectory = trajectory_of(gram);
    gram = {};
    add_verdict(trajectory, plan_.whole.cols);
  }

  /// With few rows, or a source that must come from the disk, the products are not what takes the
  /// time. No filter whitens steps of very different lengths, so float32 would be a wasted pass.
  bool float64_costs_little(const Panels& panels) const {
    constexpr Index kFewRows = 48;
    constexpr Index kRowsThatAThreadKeepsUpWith = 128;
    const Region whole = panels.whole();
    const bool reads_slowly =
        panels.is_on_disk() && whole.rows <= kRowsThatAThreadKeepsUpWith * job_.backends.threads;
    std::vector<Index> gaps;
    for (Index row = 1; row < std::ssize(result_.steps); ++row)
      gaps.push_back(result_.steps[row] - result_.steps[row - 1]);
    const bool uneven = !gaps.empty() && std::ranges::max(gaps) / 8 >= std::ranges::min(gaps);
    return whole.rows <= kFewRows || reads_slowly || uneven;
  }

  CentredGram sum_groups(Panels& panels, PanelDriver& driver, Index skipped) {
    Backend& device = job_.device();
    GramReducer reducer = gram_reducer();
    CentredGram total;
    const auto finished_layers = [&](Archive archive) {
      serialize(archive(result_.layers), total, device, source_.rows(),
                driver.coarsest_products(products_));
      return archive.take();
    };
    if (skipped > 0) finished_layers(driver.resume_state().value_or(Archive("")));
    for (Index index = skipped; index < std::ssize(groups_); ++index) {
      job_.progress.begin("gram");
      driver.reduce(
          panels, reducer, plan_.over(groups_[index].region),
          {[&] { return index > 0 ? finished_layers({}) : ""; }, index + 1 == std::ssize(groups_)});
      CentredGram part = reducer.finish(driver.coarsest_products(products_));
      if (options_.per_layer) add_layer(groups_[index], part);
      if (total.matrix.data == nullptr) {
        total = std::move(part);
      } else {
        add_to(total, part, device);
      }
    }
    const double variance = trace_of(device, total.matrix);
    const double motion = device.sum(rows_of(total.moments, 0, 1));
    for (Layer& layer : result_.layers) {
      layer.variance_share = variance > 0 ? layer.variance_share / variance : 0;
      layer.motion_share = motion > 0 ? layer.motion_share / motion : 0;
    }
    return total;
  }

  Trajectory trajectory_of(const CentredGram& gram) const {
    const Matrix own = download(job_.device(), gram.moments);
    const Matrix& stored = original_moments_.rows() > 0 ? original_moments_ : own;
    const auto row_of = [](const Matrix& moments, StepMoment which) {
      return std::vector(&moments(which, 0), &moments(which, 0) + moments.cols());
    };
    Trajectory trajectory{download(job_.device(), gram.matrix),
                          {},
                          row_of(own, kSquaredStep),
                          row_of(stored, kStoredRounding),
                          source_.squared_norms()};
    if (trajectory.squared_norms.empty()) trajectory.squared_norms = row_of(stored, kSquaredNorm);
    for (Index row = 0; row < trajectory.rows(); ++row)
      trajectory.steps.push_back(
          static_cast<double>(result_.steps.empty() ? row : result_.steps[row]));
    return trajectory;
  }

  ValidRows valid_rows(const Trajectory& trajectory) const {
    return find_valid_rows(trajectory, [&](Index row) { return source_.row_name(row); });
  }

  /// The shares are still absolute.
  void add_layer(const Group& group, const CentredGram& part) {
    Layer layer{group.name,
                group.region.cols,
                trace_of(job_.device(), part.matrix),
                job_.device().sum(rows_of(part.moments, 0, 1)),
                {}};
    if (options_.verdict) {
      job_.progress.begin("layers");
      const Trajectory trajectory = trajectory_of(part);
      layer.verdict = make_verdict(job_.host(), job_.stop, trajectory, valid_rows(trajectory).rows,
                                   layer.dims, nullptr, options_);
    }
    result_.layers.push_back(std::move(layer));
  }

  void add_verdict(const Trajectory& trajectory, Index dims) {
    job_.progress.begin("verdict");
    for (Index row = 0; row < trajectory.rows(); ++row) {
      if (row > 0) result_.step_lengths.push_back(std::sqrt(trajectory.motion[row]));
      result_.start_distances.push_back(
          std::sqrt(std::max(0.0, trajectory.squared_distance(0, row))));
    }
    const ValidRows valid = valid_rows(trajectory);
    for (const std::string& text : valid.warnings) {
      if (result_.total_variance > 0) job_.log.warn(Topic::verdict, text);
    }
    result_.verdict =
        make_verdict(job_.host(), job_.stop, trajectory, valid.rows, dims, &result_, options_);
    add_findings(std::array{&result_.verdict});
    std::vector<Verdict*> of_layers;
    for (Layer& layer : result_.layers) of_layers.push_back(&layer.verdict);
    add_findings(of_layers);
  }

  Job& job_;
  const Source& source_;
  const PcaOptions& options_;
  Matrix original_moments_;  ///< After a projection, the `StepMoments` of the rows before it.
  ElementType products_ = ElementType::float64;
  PanelPlan plan_;
  std::vector<Group> groups_;
  PcaResult result_;
};

PcaResult plan_and_run(Job& job, const Source& source, Panels& panels, const PcaOptions& options) {
  Analysis analysis(job, source, options);
  job.stop_if_dry_run(analysis.plan(panels));
  return analysis.run(panels);
}

}  // namespace

PcaResult pca(Context& context, ConstMatrixView data, const PcaOptions& options) {
  Job job(context);
  return plan_and_run(job, MatrixSource(data), *panels_of(job.backends, data), options);
}

PcaResult pca(Context& context, const Source& source, const PcaOptions& options) {
  Job job(context);
  return plan_and_run(job, source, *panels_of(job.backends, source, job.log), options);
}

}  // namespace gramscope
