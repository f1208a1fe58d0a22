// Many walks. Members are numbered repeat by repeat, so that those with the same noise are
// adjacent.
#include "gramscope/sweep.hpp"

#include <map>

#include "core/products.hpp"
#include "pca/components.hpp"
#include "walk/ensemble.hpp"
#include "walk/identity.hpp"
#include "walk/trajectory.hpp"
#include "walk/walk_gram.hpp"

namespace gramscope {
namespace {

using namespace detail;

bool multiplies_noise(const Walk& walk) {
  return walk.method == Method::direct && is_isotropic(walk) && walk.steps <= walk.dims;
}

bool have_same_noise(const Walk& one, const Walk& other) {
  const auto key = [](const Walk& walk) {
    return std::tuple(walk.steps, walk.dims, walk.seed, walk.repeat, walk.noise.law,
                      walk.noise.degrees);
  };
  return multiplies_noise(one) && multiplies_noise(other) && key(one) == key(other);
}

/// How many members to solve together. Reserves the memory for their matrices.
Index members_in_group(Backend& device, MemoryBudget& budget, Index order, Index members) {
  constexpr Index kMostMembers = 512;
  if (order > device.traits().largest_batched_eigh) return 1;
  const double room =
      std::min(budget.available() / 4, 2 * static_cast<double>(device.traits().ideal_panel_bytes));
  for (Index group = std::min(members, kMostMembers); group > 1; group /= 2) {
    const double bytes = 3 * bytes_of(group * order, order) +
                         static_cast<double>(device.eigh_bytes(order, 1, group));
    if (bytes > room) continue;
    budget.reserve(bytes, "the members that are solved together");
    return group;
  }
  return 1;
}

/// As a reducer, its columns are the members, and its sum is the table of their results.
class Sweeper final : public PanelReducer {
 public:
  Sweeper(Job& job, std::span<const Walk> walks, Index repeats, const PcaOptions& options)
      : job_(job),
        walks_(walks),
        repeats_(repeats),
        options_(options),
        members_(repeats * std::ssize(walks)) {
    const bool exact = std::ranges::all_of(walks, is_always_float64);
    const ElementType plain =
        plain_products(job.device(), exact ? Precision::float64 : options.precision, job.log);
    Index longest = 0;
    for (const Walk& walk : walks) {
      const Index order = std::min(walk.steps, walk.dims);
      check_pca_size(job.device(), job.budget, walk.steps, walk.dims, options,
                     bytes_of(order, order));
      const Index rank = std::min(walk.steps - 1, walk.dims);
      const Index count = std::min(options.components, rank);
      const Index values = options.spectrum == Spectrum::full ? rank : count;
      layouts_.push_back({row_size_, values, count});
      row_size_ += values + count + 2;
      longest = std::max(longest, order);
    }
    job.budget.reserve_on_host(2 * bytes_of(repeats, row_size_), "the table of all members");
    job.budget.reserve(bytes_of(longest, longest), "the noise that members share");
    group_ = members_in_group(job.device(), job.budget, longest, members_);
    for (const Walk& walk : walks) plans_.push_back(plan_walk(job, walk, options, plain));
    if (std::ranges::all_of(walks,
                            [&](const Walk& other) { return have_same_noise(other, walks[0]); }))
      batch_ = repeats_in_batch(job.device(), job.budget, walks[0], plans_[0].products);
  }

  Plan plan() const {
    Plan all{fmt::format("{} of {} each", counted(std::ssize(walks_), "walk"),
                         counted(repeats_, "repeat"))};
    for (Index setting = 0; setting < std::ssize(walks_); ++setting) {
      const Plan& one = plans_[setting].summary;
      const Index times = reuses_noise(setting) ? 0 : repeats_;
      all.panels += times * one.panels;
      all.operations += static_cast<double>(times) * one.operations;
      if (splits_columns()) all.traffic += static_cast<double>(times) * one.traffic;
      if (one.memory <= all.memory) continue;
      all.memory = one.memory;
      all.panel_rows = one.panel_rows;
      all.panel_cols = one.panel_cols;
    }
    if (!splits_columns()) all.traffic = bytes_of(repeats_, row_size_);
    return all;
  }

  SweepResult run() {
    PanelDriver driver(job_, identity_of(walks_, repeats_, options_));
    table_.resize(repeats_ * row_size_);
    job_.progress.begin("members");
    splits_columns() ? run_together(driver) : run_apart(driver);
    // A rank knows only its own members, so their warnings are made anew from the table.
    job_.log.drop(Topic::rounding_floor);
    job_.progress.begin("theory");
    SweepResult result{{}, options_, {}};
    for (Index setting = 0; setting < std::ssize(walks_); ++setting) {
      result.ensembles.push_back(ensemble_of(setting));
    }
    result.run = job_.finish();
    return result;
  }

 private:
  /// A walk's place in a repeat's row: eigenvalues, cosine contents, variance and reliable count.
  struct Layout {
    Index first, values, components;
  };

  struct Unsolved {
    Index member, dims;
    CentredGram gram;
  };

  bool reuses_noise(Index setting) const {
    return setting > 0 && have_same_noise(walks_[setting - 1], walks_[setting]);
  }

  /// Members that are long, or few and wide, are each shared by all ranks, and saved part-way. It
  /// must not depend on the number of ranks, which may change at a restart.
  bool splits_columns() const {
    return std::ranges::all_of(walks_, [&](const Walk& walk) {
      const double operations =
          bytes_of(walk.steps, walk.steps) / 8 * static_cast<double>(walk.dims);
      return walk.method == Method::direct && walk.steps <= walk.dims &&
             (operations >= 1e13 || (walk.dims >= 1'000'000 && repeats_ <= 8));
    });
  }

  void run_together(PanelDriver& driver) {
    Index first = 0;
    if (std::optional<Archive> saved = driver.resume_state()) (*saved)(first, table_);
    if (std::ssize(table_) != repeats_ * row_size_) reject("the restart state is damaged");
    for (Index member = first; member < members_; ++member) {
      const ProgressMeter::Subrange subrange(job_.progress, member, 1, members_);
      run_members(driver, member, 1, member + 1,
                  {[&] { return Archive()(member, table_).take(); }});
    }
  }

  void run_apart(PanelDriver& driver) {
    constexpr Index kMostBetweenSaves = 256;
    const Index batched = batch_ > 1 ? std::min(batch_ * std::ssize(walks_), kMostBetweenSaves) : 1;
    EmptyPanels members(1, members_);
    driver.reduce(members, *this, {members.whole(), Cut::columns, std::max(group_, batched)});
  }

  PanelCost cost() const override { return {}; }
  void reserve(Index /*width*/) override {}
  std::vector<MatrixView> sums() override { return {view_of(table_.data(), repeats_, row_size_)}; }
  bool add(Region members, ConstMatrixView /*panel*/) override {
    PanelDriver local(job_);
    for (Index at = 0; at < members.cols; at += group_) {
      const Index count = std::min(group_, members.cols - at);
      const ProgressMeter::Subrange subrange(job_.progress, at, count, members.cols);
      run_members(local, members.col + at, count, members.col + members.cols, {});
    }
    job_.progress.begin("members");
    return true;
  }

  /// A copy of the member's noise. Repeats are multiplied ahead, as far as member `end` needs them.
  NoiseGram noise_for(PanelDriver& driver, const Walk& walk, Index member, Index end,
                      const Sequence& sequence) {
    const Index settings = std::ssize(walks_);
    const Index setting = member % settings;
    const Index repeat = member / settings;
    const WalkPlan& plan = plans_[setting];
    const bool cached = repeat >= first_cached_ && repeat < first_cached_ + std::ssize(cache_) &&
                        have_same_noise(walks_[cached_setting_], walks_[setting]);
    if (!cached) {
      cache_.clear();
      first_cached_ = repeat;
      cached_setting_ = setting;
      if (const Index count = std::min(batch_, ceil_div(end, settings) - repeat); count > 1) {
        cache_ = multiply_repeats(job_.backends, walk, count, plan.products);
      } else {
        cache_.push_back(sum_noise(job_.backends, driver, walk, plan, sequence));
      }
    }
    const NoiseGram& noise = cache_[repeat - first_cached_];
    return {upload(job_.backends.owner_of(noise.lower), noise.lower), noise.moments, noise.products,
            noise.trace_error, noise.error};
  }

  Walk walk_of(Index member) const {
    Walk walk = walks_[member % std::ssize(walks_)];
    walk.repeat += member / std::ssize(walks_);
    return walk;
  }

  void run_members(PanelDriver& driver, Index first, Index count, Index end,
                   const Sequence& sequence) {
    std::map<Index, std::vector<Unsolved>> by_order;
    for (Index member = first; member < first + count; ++member) {
      const Walk walk = walk_of(member);
      const WalkPlan& plan = plans_[member % std::ssize(walks_)];
      job_.progress.begin("gram");
      if (walk.steps > walk.dims) {
        WalkPanels panels(job_, walk, ElementType::float64);
        store(member, tall_components(job_, panels, plan.panels, options_));
        continue;
      }
      WalkGram gram;
      if (multiplies_noise(walk)) {
        NoiseGram noise = noise_for(driver, walk, member, end, sequence);
        Backend& owner = job_.backends.owner_of(noise.lower);
        gram = filter_noise(owner, walk, std::move(noise));
      } else {
        gram = gram_of(job_, driver, walk, plan, sequence);
      }
      by_order[walk.steps].push_back({member, walk.dims, std::move(gram.centred)});
    }
    for (const auto& members : by_order) solve(members.second);
  }

  /// Members of one order.
  void solve(const std::vector<Unsolved>& members) {
    const Unsolved& first = members[0];
    if (members.size() == 1 && first.gram.matrix.space == job_.device().space())
      return store(first.member, components_of(job_, first.gram, first.dims, options_));
    job_.progress.begin("eigenpairs");
    std::vector<ConstMatrixView> matrices;
    matrices.reserve(members.size());
    for (const Unsolved& unsolved : members) matrices.push_back(unsolved.gram.matrix);
    std::vector<Eigenpairs> pairs = batched_eigenpairs(
        job_.backends, matrices, std::min(options_.components, first.gram.matrix.rows - 1));
    for (std::size_t at = 0; at < members.size(); ++at) {
      const auto& [member, dims, gram] = members[at];
      store(member, components_of(job_.backends.owner_of(gram.matrix), gram, std::move(pairs[at]),
                                  dims, options_, job_.log));
    }
  }

  void store(Index member, const Components& components) {
    const Index setting = member % std::ssize(walks_);
    double* out = &table_[member / std::ssize(walks_) * row_size_ + layouts_[setting].first];
    out = std::ranges::copy(components.eigenvalues, out).out;
    out = std::ranges::copy(components.cosine_content, out).out;
    out[0] = components.total_variance;
    out[1] = static_cast<double>(components.reliable_eigenvalues);
  }

  Ensemble ensemble_of(Index setting) {
    const auto [first, values, components] = layouts_[setting];
    const ConstMatrixView table = view_of(table_.data(), repeats_, row_size_);
    const Index last = first + values + components;
    Ensemble ensemble;
    ensemble.walk = walks_[setting];
    ensemble.prediction = predict(ensemble.walk, components);
    ensemble.eigenvalues = download(job_.host(), cols_of(table, first, values));
    ensemble.cosine_content = download(job_.host(), cols_of(table, first + values, components));
    ensemble.total_variances = download_values(job_.host(), cols_of(table, last, 1));
    ensemble.reliable_eigenvalues = static_cast<Index>(
        std::ranges::min(download_values(job_.host(), cols_of(table, last + 1, 1))));
    if (ensemble.reliable_eigenvalues < values) {
      job_.log.warn(
          Topic::rounding_floor,
          fmt::format(
              "in setting {}, only the first {} of {} eigenvalues are reliable at this precision",
              setting, format_count(ensemble.reliable_eigenvalues), format_count(values)));
    }
    describe_spread(ensemble);
    return ensemble;
  }

  Job& job_;
  std::span<const Walk> walks_;
  Index repeats_;
  const PcaOptions& options_;
  Index members_;
  std::vector<WalkPlan> plans_;  ///< For each setting.
  Index group_ = 1;              ///< Members that are solved together.
  Index batch_ = 1;              ///< Repeats whose noise is multiplied together.
  std::vector<Layout> layouts_;
  Index row_size_ = 0;
  std::vector<double> table_;  ///< One row for each repeat.
  std::vector<NoiseGram> cache_;
  Index first_cached_ = 0;
  Index cached_setting_ = 0;
};

}  // namespace

SweepResult sweep(Context& context, std::span<const Walk> walks, Index repeats,
                  const PcaOptions& options) {
  constexpr Index kMostSettings = 10'000;
  if (walks.empty() || std::ssize(walks) > kMostSettings) {
    reject("a sweep takes 1 to {} settings, not {}", format_count(kMostSettings), walks.size());
  }
  if (options.band_draws != 0) reject("a sweep takes its bands from its repeats, and no draws");
  for (const Walk& walk : walks) {
    check_walk(walk);
    static_cast<void>(Modes(walk));
    if (repeats < 1 || repeats > kMaxRepeats - walk.repeat) {
      reject("repeats must be between 1 and {}, not {}", format_count(kMaxRepeats - walk.repeat),
             repeats);
    }
  }
  Job job(context);
  Sweeper sweeper(job, walks, repeats, options);
  job.stop_if_dry_run(sweeper.plan());
  return sweeper.run();
}

}  // namespace gramscope
