#include "gramscope/cluster.hpp"

#include <map>
#include <set>

#include "core/options.hpp"
#include "core/text.hpp"
#include "distributed/archive.hpp"
#include "distributed/collectives.hpp"
#include "distributed/identity.hpp"
#include "features/choice.hpp"
#include "features/column_scales.hpp"
#include "features/feature_count.hpp"
#include "features/kmeans.hpp"
#include "features/matching.hpp"
#include "features/network.hpp"
#include "features/spectrum.hpp"
#include "features/spike.hpp"
#include "features/statistics.hpp"

namespace gramscope {
namespace {

using namespace detail;

std::vector<Index> select_rows(Index rows, const ClusterOptions& options) {
  if (!options.labels.empty() && std::ssize(options.labels) != rows) {
    reject("there are {} for {}", counted(std::ssize(options.labels), "label"),
           counted(rows, "row"));
  }
  if (options.labels.empty() && !options.classes.empty()) {
    reject("choosing classes needs labels; give {} or {}", option::labels(),
           option::label_column("NAME"));
  }
  for (const std::string& wanted : options.classes) {
    if (std::ranges::count(options.labels, wanted) == 0) {
      reject("no row has the label {}; the first row has {}", quote(wanted),
             quote(options.labels[0]));
    }
  }
  std::vector<Index> selection;
  for (Index row = 0; row < rows; ++row) {
    if (options.classes.empty() || std::ranges::count(options.classes, options.labels[row]) > 0) {
      selection.push_back(row);
    }
  }
  return selection;
}

void require_distinct_rows(Backend& device, ConstMatrixView rows, Index clusters) {
  std::set<std::vector<double>> distinct;
  const Array wide(device, 1, rows.cols);
  for (Index row = 0; row < rows.rows && std::ssize(distinct) < clusters; ++row) {
    device.axpby(1, rows_of(rows, row, 1), 0, wide);
    distinct.insert(download_values(device, wide));
  }
  if (std::ssize(distinct) < clusters) {
    reject("{} clusters need as many distinct rows, but the data has {}", clusters,
           distinct.size());
  }
}

Evaluation evaluate(Job& job, ConstMatrixView rows, const ClusterResult& result) {
  constexpr Index kMostClasses = 100;
  const ClusterOptions& options = result.options;
  std::map<std::string, Index, NaturalOrder> numbers;
  for (const Index row : result.rows) numbers[options.labels[row]] = 0;
  Evaluation evaluation;
  for (auto& [name, number] : numbers) {
    number = std::ssize(evaluation.classes);
    evaluation.classes.push_back(name);
  }
  evaluation.confusion = Matrix(std::ssize(numbers), options.clusters);
  for (Index at = 0; at < rows.rows; ++at) {
    evaluation.row_classes.push_back(numbers[options.labels[result.rows[at]]]);
    ++evaluation.confusion(evaluation.row_classes.back(), result.labels[at]);
  }
  evaluation.accuracy = best_matching(evaluation.confusion) / static_cast<double>(rows.rows);
  if (std::ssize(numbers) != options.clusters) {
    std::vector<std::string> names(numbers.size());
    std::ranges::transform(evaluation.classes, names.begin(), quote);
    job.log.warn(Topic::clusters, fmt::format("there are {} clusters, but the labels are {}",
                                              options.clusters, listing(names)));
  }
  if (std::ssize(numbers) > kMostClasses) {
    job.log.warn(
        Topic::clusters,
        fmt::format("the labels name {} classes, too many for class statistics", numbers.size()));
    return evaluation;
  }
  try {
    evaluation.statistics = statistics_of(job, rows, evaluation.row_classes);
  } catch (const Error& error) {
    // The clustering is finished, and is worth more than these two figures.
    if (error.kind() != ErrorKind::too_large) throw;
    job.log.warn(Topic::clusters, error.what());
  }
  return evaluation;
}

KernelOptions kernel_options(const ClusterOptions& options) {
  return {.precision = options.precision,
          .features = options.features,
          .seed = options.seed,
          .depth = options.depth,
          .gain = options.gain,
          .ntk = options.ntk};
}

Index most_vectors(const ClusterResult& result) {
  const ClusterOptions& options = result.options;
  return std::min(options.components > 0 ? options.components : options.clusters - 1,
                  std::ssize(result.rows) - 1);
}

/// From the data's shape alone.
SpectrumPlan plan_clustering(const Job& job, const Panels& panels, ElementType products,
                             const ClusterResult& result) {
  const Index rows = std::ssize(result.rows);
  MemoryBudget budget = job.budget;
  budget.reserve(held_bytes(panels, products, rows), "holding the data");
  budget.reserve(UnitRows::bytes(rows, result.dims, products),
                 "holding the data and a copy scaled to unit rows");
  budget.reserve(network_bytes(kernel_options(result.options), rows),
                 "holding each row's norm in each layer");
  SpectrumPlan plan =
      plan_spectrum(job.device(), budget, rows, result.dims, kernel_options(result.options),
                    most_vectors(result), job.team());
  plan.summary.memory += budget.reserved();
  return plan;
}

void embed(Job& job, ConstMatrixView rows, ElementType products, const SpectrumPlan& plan,
           ClusterResult& result) {
  const ClusterOptions& options = result.options;
  MemoryBudget budget = job.budget;
  const UnitRows units(job.device(), budget, rows, products);
  KernelSpectrum spectrum =
      kernel_spectrum(job, units, result.activation, kernel_options(options), plan, job.team());
  const Index most = most_vectors(result);
  Index count = most;
  if (options.components == 0) count = count_isolated(spectrum.values, most, rows.rows);
  if (count == 0) {
    job.log.warn(Topic::clusters,
                 "no eigenvalue stands apart from the bulk, so the clusters may be noise");
    count = 1;
  }
  result.eigenvectors = download(job.host(), cols_of(spectrum.vectors.view(), 0, count));
  result.leading_pair = download(
      job.host(), cols_of(spectrum.vectors.view(), 0, std::min<Index>(2, spectrum.vectors.cols())));
  result.eigenvalues = std::move(spectrum.values);
  result.tiled = spectrum.tiled;
  if (options.clusters == 2 && options.features == 0 && !is_network(options)) {
    result.spike = estimate_spike(result.eigenvalues, rows.rows, rows.cols, result.activation,
                                  units.mean_square);
  }
  if (!options.finite_spectrum) return;
  for (FiniteSpectrum& finite :
       finite_spectra(job, budget, units, {result.activation}, options.features)) {
    result.finite_spectrum = std::move(finite);
  }
}

/// Every rank takes the first one's activation, since rounding could tip a close choice.
void agree(Job& job, ClusterResult& result) {
  const Team& team = job.team();
  if (team.size == 1) return;
  const ClusterOptions& options = result.options;
  Identity identity;
  identity.add("cluster", fmt::format("{} {} {} {} {} {} {}", result.rows.size(), result.dims,
                                      options.clusters, options.components, options.features,
                                      options.seed, options.normalize));
  identity.add("kernel", fmt::format("{} {} {} {}", options.standardize, options.depth,
                                     options.gain, options.ntk));
  require_agreement(team, identity);
  int kind = static_cast<int>(result.activation.kind);
  auto& [p, q, r] = result.activation.parameters;
  std::string choice = Archive()(kind, p, q, r, result.reason).take();
  broadcast(team, choice);
  Archive{choice}(kind, p, q, r, result.reason);
  result.activation.kind = static_cast<Activation::Kind>(kind);
  job.log.note(Topic::ranks, fmt::format("{} ranks shared the work", team.size));
}

ClusterResult analyse(Job& job, Panels& panels, std::string input, const ClusterOptions& options) {
  if (options.clusters < 2) reject("clusters must be at least 2, not {}", options.clusters);
  if (options.components < 0) reject("components cannot be negative");
  check_network(kernel_options(options), options.activation.value_or(Activation{}));
  if (options.finite_spectrum && options.features == 0)
    reject("{} needs random features", option::finite_spectrum());
  ClusterResult result;
  result.input = std::move(input);
  result.dims = panels.whole().cols;
  result.options = options;
  check_has_data(panels);
  result.rows = select_rows(panels.whole().rows, options);
  const ElementType products = choose_kernel_products(
      job.device(), job.budget, job.log, precision_for(kernel_options(options), job.log),
      options.features, std::ssize(result.rows), result.dims);
  const SpectrumPlan plan = plan_clustering(job, panels, products, result);
  job.stop_if_dry_run(plan.summary);

  job.progress.begin("read");
  const Array rows = load_rows(job, panels, products, result.rows);
  require_distinct_rows(job.device(), rows, options.clusters);
  options.standardize ? standardize(job.backends, job.budget, rows)
                      : warn_of_loud_columns(job.device(), job.log, rows);
  if (options.normalize)
    normalize(job.backends, job.budget, normalization_of(job.device(), rows), rows);
  Choice choice = options.activation ? Choice{*options.activation, ""}
                                     : choose_activation(job, rows, options.clusters, options.seed);
  result.activation = choice.activation;
  result.reason = std::move(choice.reason);
  agree(job, result);
  embed(job, rows, products, plan, result);

  job.progress.begin("k-means");
  result.labels =
      kmeans(result.eigenvectors, options.clusters, options.seed, job.progress.callback());
  if (const Index found = std::ranges::max(result.labels) + 1; found < options.clusters) {
    job.log.warn(Topic::clusters,
                 fmt::format("this kernel tells only {} of rows apart", counted(found, "group")));
  }
  if (!options.labels.empty()) {
    job.progress.begin("statistics");
    result.evaluation = evaluate(job, rows, result);
  }
  result.run = job.finish();
  return result;
}

}  // namespace

ClusterResult cluster(Context& context, ConstMatrixView data, const ClusterOptions& options) {
  Job job(context);
  return analyse(job, *panels_of(job.backends, data), "the matrix", options);
}

ClusterResult cluster(Context& context, const Source& source, const ClusterOptions& options) {
  Job job(context);
  ClusterResult result =
      analyse(job, *panels_of(job.backends, source, job.log), source.name(), options);
  result.reading = source.opened_with.text;
  return result;
}

}  // namespace gramscope
