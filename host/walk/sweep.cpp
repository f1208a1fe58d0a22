// Many walks. Members are numbered repeat by repeat, so that those with the same noise are
// adjacent.
#include "gramscope/sweep.hpp"

#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "core/products.hpp"
#include "pca/components.hpp"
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

/// Linear between the order statistics, as NumPy's default is.
double quantile_of(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - std::floor(place));
}

void describe_spread(Ensemble& ensemble) {
  const Matrix& members = ensemble.eigenvalues;
  const auto count = static_cast<double>(members.rows());
  std::vector<double> values(members.rows());
  for (Index k = 0; k < members.cols(); ++k) {
    for (Index row = 0; row < members.rows(); ++row) values[row] = members(row, k);
    std::ranges::sort(values);
    const double mean = std::reduce(values.begin(), values.end()) / count;
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    ensemble.means.push_back(mean);
    ensemble.deviations.push_back(std::sqrt(squares / std::max(count - 1, 1.0)));
    ensemble.band.low.push_back(quantile_of(values, 0.025));
    ensemble.band.median.push_back(quantile_of(values, 0.5));
    ensemble.band.high.push_back(quantile_of(values, 0.975));
  }
}

/// How many members to solve together. Sets the memory for their matrices aside.
Index members_in_group(Job& job, Index order, Index members) {
  constexpr Index kMostMembers = 512;
  Backend& device = job.device();
  if (order > device.traits().largest_batched_eigh) return 1;
  const double room =
      std::min(job.spare_bytes() / 4, 2 * static_cast<double>(device.ideal_panel_bytes()));
  for (Index group = std::min(members, kMostMembers); group > 1; group /= 2) {
    const double bytes = 3 * bytes_of(group * order, order) +
                         static_cast<double>(device.eigh_bytes(order, 1, group));
    if (bytes > room) continue;
    job.set_aside(bytes, "the members that are solved together");
    return group;
  }
  return 1;
}

class Sweeper {
 public:
  Sweeper(Job& job, std::span<const Walk> walks, Index repeats, const PcaOptions& options)
      : job_(job),
        walks_(walks),
        repeats_(repeats),
        options_(options),
        members_(repeats * std::ssize(walks)) {
    const bool exact = std::ranges::all_of(walks, [](const Walk& walk) {
      return walk.method == Method::wishart || walk.steps > walk.dims;
    });
    const ElementType plain = plain_products(job, exact ? Precision::float64 : options.precision);
    Index longest = 0;
    for (Index setting = 0; setting < std::ssize(walks); ++setting) {
      const Walk& walk = walks[setting];
      check_walk_job(job, walk, options);
      products_.push_back(choose_walk_products(job, walk, plain));
      const Index rank = std::min(walk.steps - 1, walk.dims);
      const Index count = std::min(options.components, rank);
      const Index values = options.spectrum == Spectrum::full ? rank : count;
      layouts_.push_back({row_size_, values, count});
      row_size_ += values + count + 2;
      longest = std::max(longest, std::min(walk.steps, walk.dims));
    }
    job.set_aside_on_host(2 * bytes_of(repeats, row_size_), "the table of all members");
    job.set_aside(bytes_of(longest, longest), "the noise that members share");
    group_ = members_in_group(job, longest, members_);
  }

  SweepResult run() {
    SharedSum shared(job_, identity_of(walks_, repeats_, options_));
    job_.announce(make_plan());
    table_.resize(repeats_ * row_size_);
    job_.begin("members");
    splits_columns() ? run_together(shared) : run_apart(shared);
    // A rank knows only its own members, so their warnings are made anew from the table.
    std::erase_if(job_.run.warnings,
                  [](const auto& text) { return text.starts_with("only the first"); });
    std::set<std::string> seen;
    std::erase_if(job_.run.notes, [&](const auto& note) { return !seen.insert(note).second; });
    job_.begin("theory");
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

  Plan make_plan() const {
    Plan all{fmt::format("{} of {} each", counted(std::ssize(walks_), "walk"),
                         counted(repeats_, "repeat"))};
    for (Index setting = 0; setting < std::ssize(walks_); ++setting) {
      const Plan one = plan_of_walk(job_, walks_[setting], options_, products_[setting]);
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

  void run_together(SharedSum& shared) {
    Index first = 0;
    if (!shared.memo().empty()) Archive(shared.memo())(first, table_);
    if (std::ssize(table_) != repeats_ * row_size_) reject("the restart state is damaged");
    for (Index member = first; member < members_; ++member) {
      const Job::Part part(job_, member, members_);
      run_members(shared, member, 1, member + 1, [&] { return Archive()(member, table_).take(); });
    }
  }

  void run_apart(SharedSum& shared) {
    SharedSum alone(job_);
    const auto add = [&](const Tiling& members, const Advance& advance) {
      const Index first = members[0].col;
      for (Index at = 0; at < members.count(); at += group_) {
        const Index count = std::min(group_, members.count() - at);
        {
          const Job::Part part(job_, at / group_, ceil_div(members.count(), group_));
          run_members(alone, first + at, count, first + members.count(), [] { return ""; });
          job_.begin("members");
        }
        advance(count);
      }
    };
    shared.run({{0, 0, 1, members_},
                1,
                [](const Tiling&) {},
                add,
                [&] { return std::vector{view_of(table_.data(), repeats_, row_size_)}; }});
  }

  /// A copy of the member's noise. Repeats are multiplied ahead, as far as member `end` needs them.
  NoiseGram noise_for(SharedSum& shared, const Walk& walk, Index member, Index end,
                      const std::function<std::string()>& memo) {
    const Index settings = std::ssize(walks_);
    const Index setting = member % settings;
    const Index repeat = member / settings;
    const ElementType products = products_[setting];
    const bool cached = repeat >= first_cached_ && repeat < first_cached_ + std::ssize(cache_) &&
                        have_same_noise(walks_[cached_setting_], walks_[setting]);
    if (!cached) {
      cache_.clear();
      first_cached_ = repeat;
      cached_setting_ = setting;
      const bool alike = std::ranges::all_of(
          walks_, [&](const Walk& other) { return have_same_noise(other, walks_[setting]); });
      const Index batch =
          std::min(repeats_in_batch(job_, walk, products), ceil_div(end, settings) - repeat);
      if (alike && batch > 1) {
        cache_ = multiply_repeats(job_, walk, batch, products);
      } else {
        cache_.push_back(sum_noise(job_, shared, walk, products, memo));
      }
    }
    const NoiseGram& noise = cache_[repeat - first_cached_];
    return {upload(job_.holder_of(noise.lower), noise.lower), noise.moments, products,
            noise.trace_error};
  }

  Walk walk_of(Index member) const {
    Walk walk = walks_[member % std::ssize(walks_)];
    walk.repeat += member / std::ssize(walks_);
    return walk;
  }

  void run_members(SharedSum& shared, Index first, Index count, Index end,
                   const std::function<std::string()>& memo) {
    std::map<Index, std::vector<Unsolved>> by_order;
    for (Index member = first; member < first + count; ++member) {
      const Walk walk = walk_of(member);
      const Job::Scope scope(job_);
      job_.begin("gram");
      if (walk.steps > walk.dims) {
        const Precision precision = job_.run.precision;
        WalkPanels panels(job_, walk, ElementType::float64);
        store(member, tall_components(job_, panels, options_));
        job_.run.precision = precision;
        continue;
      }
      WalkGram gram =
          multiplies_noise(walk)
              ? filter_noise(job_, walk, noise_for(shared, walk, member, end, memo))
              : gram_of(job_, shared, walk, products_[member % std::ssize(walks_)], memo);
      by_order[walk.steps].push_back({member, walk.dims, std::move(gram.centred)});
    }
    for (const auto& members : by_order) solve(members.second);
  }

  /// Members of one order.
  void solve(const std::vector<Unsolved>& members) {
    const Unsolved& first = members[0];
    if (members.size() == 1 && first.gram.matrix.space == job_.device().space())
      return store(first.member, components_of(job_, first.gram, first.dims, options_));
    job_.begin("eigenpairs");
    std::vector<ConstMatrixView> matrices;
    matrices.reserve(members.size());
    for (const Unsolved& unsolved : members) matrices.push_back(unsolved.gram.matrix);
    std::vector<Eigenpairs> pairs = batched_eigenpairs(
        job_, matrices, std::min(options_.components, first.gram.matrix.rows - 1));
    for (std::size_t at = 0; at < members.size(); ++at) {
      const auto& [member, dims, gram] = members[at];
      store(member, components_of(job_, gram, std::move(pairs[at]), dims, options_));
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
      job_.run.warnings.push_back(fmt::format(
          "in setting {}, only the first {} of {} eigenvalues stand above the rounding floor",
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
  std::vector<ElementType> products_;  ///< For each setting.
  Index group_ = 1;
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
  return Sweeper(job, walks, repeats, options).run();
}

}  // namespace gramscope
