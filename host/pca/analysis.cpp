#include "pca/analysis.hpp"

#include <cmath>
#include <numeric>

#include "core/options.hpp"
#include "core/products.hpp"
#include "core/text.hpp"
#include "distributed/driver.hpp"
#include "pca/components.hpp"
#include "pca/displacements.hpp"
#include "pca/identity.hpp"
#include "pca/layer_archive.hpp"
#include "pca/projection.hpp"
#include "pca/run_judge.hpp"
#include "verdict/verdict.hpp"

namespace gramscope::detail {
namespace {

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
  if (part.displacements.data != nullptr)
    device.axpby(1, part.displacements, 1, total.displacements);
  total.envelope += part.envelope;
  total.trace_error = std::max(total.trace_error, part.trace_error);
}

/// Writes `gram` to the archive, or reads it from there if it is empty.
void serialize(Archive& archive, CentredGram& gram, Backend& device, Index rows,
               std::span<const Index> restarts, ElementType products) {
  const auto whole = [&](MatrixView part) {
    std::vector<double> values = download_values(device, part);
    archive(values);
    if (std::ssize(values) != part.rows * rows) reject("the restart state is damaged");
    device.copy(view_of(values.data(), part.rows, rows), part);
  };
  const bool reading = gram.matrix.data == nullptr;
  if (reading) {
    gram = {.matrix = Array::zeros(device, rows, rows),
            .moments = Array::zeros(device, kStepMoments, rows),
            .envelope = RoundingEnvelope(rows, restarts)};
    if (!restarts.empty()) gram.displacements = Array::zeros(device, rows, rows);
  }
  whole(gram.matrix);
  whole(archive.version() == 1 ? without_norms(device, gram.moments) : MatrixView(gram.moments));

  // The envelope's sums are stored as one list. Format 1 had a coarser estimate there.
  RoundingEnvelope& envelope = gram.envelope;
  std::vector<double> sums = envelope.weights;
  sums.push_back(envelope.unweighted_parts);
  archive(sums, gram.trace_error);
  if (archive.version() == 1) {
    envelope.unweighted_parts = products == ElementType::float64 ? 0 : 1;
  } else {
    if (sums.size() != envelope.weights.size() + 1) reject("the restart state is damaged");
    envelope.weights.assign(sums.begin(), sums.end() - 1);
    envelope.unweighted_parts = sums.back();
  }

  if (restarts.empty()) return;
  if (archive.version() > 2) {
    whole(gram.displacements);
  } else if (reading) {
    Array spare(device, rows, rows);
    device.copy(gram.matrix, gram.displacements);
    remove_offsets(device, gram.displacements, spare, restarts);
  }
}

class Analysis {
 public:
  Analysis(Job& job, const Source& source, std::span<const Source* const> runs,
           const PcaOptions& options)
      : job_(job), source_(source), options_(options) {
    for (Index first = 0; const Source* run : runs) {
      if (first > 0) restarts_.push_back(first);
      judges_.emplace_back(job, *run, 0, runs.size() > 1, options);
      first += run->rows();
    }
  }

  /// Chooses the products and the panels of the pass over the source, and describes it.
  Plan plan(const Panels& panels) {
    return options_.project != 0 ? plan_projection(panels) : plan_gram(panels);
  }

  Analysed run(Panels& panels) {
    PanelDriver driver(job_, identity_of(source_, options_));
    if (options_.project == 0) {
      analyse(panels, driver);
    } else {
      const Array projected = project(panels, driver);
      const std::unique_ptr<Panels> small = panels_of(job_.backends, projected);
      PanelDriver local(job_);
      plan_gram(*small);
      analyse(*small, local);
    }
    result_.joint.dims = source_.cols();
    for (RunJudge& judge : judges_) {
      judge.finish();
      judge.result.dims = source_.cols();
      result_.runs.push_back(std::move(judge.result));
    }
    return std::move(result_);
  }

 private:
  ProjectionReducer projection_reducer() const {
    return {job_.device(), job_.stop, source_.rows(), options_.project, products_, options_.seed};
  }

  GramReducer gram_reducer() const {
    // The exact steps also show what rounding has done.
    const bool steps = options_.verdict || options_.per_layer || several() ||
                       job_.log.precision != Precision::float64;
    return {job_.device(), source_.rows(), products_,
            steps ? GramReducer::Moments::steps : GramReducer::Moments::none, restarts_};
  }

  bool several() const { return judges_.size() > 1; }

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
      if (several() || options_.keep_gram) {
        reject(
            "{} needs at least as many dimensions as rows, but there are {} for {}; take fewer "
            "rows with {}",
            several() ? "a comparison" : "the Gram matrix of the rows", format_count(whole.cols),
            format_count(whole.rows), option::every());
      }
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
    if (several() || options_.keep_gram)
      MemoryBudget(job_.budget)
          .reserve_on_host(5 * bytes_of(whole.rows, whole.rows), "keeping the Gram matrix");
    plan_ = plan_panels(panels, cost, job_.budget, job_.backends);
    groups_ = options_.per_layer ? groups_of(source_) : std::vector<Group>{{"", whole}};
    Plan plan = describe_pca(job_.device(), plan_, options_);
    plan.panels = 0;
    for (const Group& group : groups_) plan.panels += plan_.over(group.region).tiling().count();
    plan.traffic *= static_cast<double>(groups_.size());
    return plan;
  }

  void analyse(Panels& panels, PanelDriver& driver) {
    Components& components = several() ? result_.joint : judges_[0].result;
    if (plan_.cut == Cut::rows) {
      driver.warn_not_split("PCA of more rows than dimensions");
      components = tall_components(job_, panels, plan_, options_);
      if (options_.verdict)
        judges_[0].result.verdict = no_verdict("there are more rows than dimensions");
      return;
    }
    // A resumed run may be in its second pass.
    const Index skipped = driver.finished() % std::ssize(groups_);
    if (driver.finished() > skipped) plan_gram(panels, ElementType::float64);
    CentredGram gram = sum_groups(panels, driver, skipped);
    // Each of several runs must keep the bound by itself too, as it would alone.
    std::vector<CentredGram> runs = split_runs(job_.device(), gram, restarts_);
    const auto keeps_bound = [&](CentredGram& sum) {
      return establish_errors(job_, driver.team(), sum, true);
    };
    if (!keeps_bound(gram) || !std::ranges::all_of(runs, keeps_bound)) {
      gram = {};
      runs.clear();
      for (RunJudge& judge : judges_) judge.result.layers.clear();
      plan_gram(panels, ElementType::float64);
      gram = sum_groups(panels, driver, 0);
      runs = split_runs(job_.device(), gram, restarts_);
    }
    if (several()) result_.displacements = download(job_.device(), gram.displacements);
    gram.displacements = {};
    components = components_of(job_, gram, plan_.whole.cols, options_);
    if (options_.keep_gram) result_.gram = download(job_.device(), gram.matrix);
    if (several()) {
      gram = {};
      for (std::size_t run = 0; run < runs.size(); ++run) analyse_own(run, runs[run]);
    } else if (options_.verdict) {
      const Trajectory trajectory = judges_[0].trajectory_of(gram, original_moments_);
      gram = {};
      judges_[0].add_verdict(trajectory, plan_.whole.cols);
    }
  }

  /// One of several runs, from its own Gram matrix.
  void analyse_own(std::size_t run, const CentredGram& own) {
    RunJudge& judge = judges_[run];
    // Only the joint components warn of their rounding floor.
    const Log said = job_.log;
    static_cast<Components&>(judge.result) = components_of(job_, own, plan_.whole.cols, options_);
    job_.log = said;
    const Index first = run == 0 ? 0 : restarts_[run - 1];
    const Matrix stored =
        original_moments_.rows() == 0
            ? Matrix()
            : download(job_.host(), cols_of(original_moments_.view(), first, own.matrix.rows));
    const Trajectory trajectory = judge.trajectory_of(own, stored);
    std::ranges::copy(trajectory.squared_norms, std::back_inserter(result_.squared_norms));
    if (options_.verdict) judge.add_verdict(trajectory, plan_.whole.cols);
  }

  /// With few rows, or a source that must come from the disk, the products are not what takes the
  /// time. No filter whitens steps of very different lengths, so float32 would be a wasted pass.
  bool float64_costs_little(const Panels& panels) const {
    constexpr Index kFewRows = 48;
    constexpr Index kRowsThatAThreadKeepsUpWith = 128;
    const Region whole = panels.whole();
    const bool reads_slowly =
        panels.is_on_disk() && whole.rows <= kRowsThatAThreadKeepsUpWith * job_.backends.threads;
    const bool uneven = std::ranges::any_of(judges_, [](const RunJudge& judge) {
      std::vector<Index> gaps(judge.result.steps.size());
      std::adjacent_difference(judge.result.steps.begin(), judge.result.steps.end(), gaps.begin());
      return gaps.size() > 1 && *std::max_element(gaps.begin() + 1, gaps.end()) / 8 >=
                                    *std::min_element(gaps.begin() + 1, gaps.end());
    });
    return whole.rows <= kFewRows || reads_slowly || uneven;
  }

  CentredGram sum_groups(Panels& panels, PanelDriver& driver, Index skipped) {
    Backend& device = job_.device();
    GramReducer reducer = gram_reducer();
    CentredGram total;
    const auto finished_layers = [&](Archive archive) {
      for (RunJudge& judge : judges_) archive(judge.result.layers);
      serialize(archive, total, device, source_.rows(), restarts_,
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
      if (options_.per_layer) {
        const std::vector<CentredGram> runs = split_runs(device, part, restarts_);
        for (std::size_t run = 0; run < judges_.size(); ++run)
          judges_[run].add_layer(groups_[index].name, groups_[index].region.cols,
                                 several() ? runs[run] : part);
      }
      if (total.matrix.data == nullptr) {
        total = std::move(part);
      } else {
        add_to(total, part, device);
      }
    }
    return total;
  }

  Job& job_;
  const Source& source_;
  const PcaOptions& options_;
  std::vector<Index> restarts_;  ///< The first row of each run but the first.
  Matrix original_moments_;      ///< After a projection, the `StepMoments` of the rows before it.
  ElementType products_ = ElementType::float64;
  PanelPlan plan_;
  std::vector<Group> groups_;
  std::vector<RunJudge> judges_;
  Analysed result_;
};

}  // namespace

Analysed analyse_runs(Job& job, const Source& whole, Panels& panels,
                      std::span<const Source* const> runs, const PcaOptions& options) {
  Analysis analysis(job, whole, runs, options);
  job.stop_if_dry_run(analysis.plan(panels));
  return analysis.run(panels);
}

}  // namespace gramscope::detail
