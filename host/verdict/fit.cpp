// Maximum likelihood for α and γ, likelihood-ratio tests for whether each is needed, and a check of
// what the chosen process leaves unexplained.
#include "verdict/fit.hpp"

#include <omp.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/eigenpairs.hpp"
#include "math/recurrence.hpp"
#include "verdict/leftovers.hpp"
#include "verdict/sign_flip.hpp"
#include "verdict/simplex.hpp"
#include "verdict/step_filter.hpp"

namespace gramscope::detail {
namespace {

/// A term must improve the fit by this many deviations.
constexpr double kSignificant = 3;

/// To cap the cost: runs of neighbouring rows, which show momentum, spread over the whole
/// trajectory, which shows drift and confinement.
std::vector<Index> capped(const std::vector<Index>& rows) {
  constexpr Index kRuns = 32;
  constexpr Index kRunLength = 8;
  if (std::ssize(rows) <= kRuns * kRunLength) return rows;
  std::vector<Index> chosen;
  for (Index run = 0; run < kRuns; ++run) {
    const auto first = rows.begin() + run * (std::ssize(rows) - kRunLength) / (kRuns - 1);
    chosen.insert(chosen.end(), first, first + kRunLength);
  }
  return chosen;
}

/// Runs two searches that do not depend on each other, on two threads where there are two.
template <class First, class Second>
void side_by_side(const First& first, const Second& second) {
#pragma omp parallel sections num_threads(std::min(2, omp_get_max_threads()))
  {
#pragma omp section
    first();
#pragma omp section
    second();
  }
}

class Fitter {
 public:
  explicit Fitter(Increments increments)
      : increments_(std::move(increments)),
        span_(std::reduce(increments_.gaps.begin(), increments_.gaps.end())),
        shortest_gap_(std::ranges::min(increments_.gaps)) {
    for (Index i = 0; i < increments_.count(); ++i)
      variances_.push_back(increments_.gram(i, i) / increments_.gaps[i]);
  }

  /// For steps that show no sign of depending on each other, whatever their lengths.
  Fit plain_walk() {
    Fit fit;
    fit.model = "walk";
    double squares = 0;
    const Matrix& gram = increments_.gram;
    for (Index i = 0; i < increments_.count(); ++i) {
      const double rounding = increments_.rounding[i] + increments_.rounding[i + 1];
      variances_[i] = std::max(gram(i, i) - rounding, gram(i, i) / 10) / increments_.gaps[i];
      for (Index j = 0; j < i; ++j) squares += gram(i, j) / gram(i, i) * (gram(i, j) / gram(j, j));
    }
    const auto count = static_cast<double>(increments_.count());
    fit.effective_dims = count * (count - 1) / 2 / std::max(squares, 1e-12);
    add_decay(fit);
    // What would shift the neighbours' mean cosine, or that of all pairs, by its deviation.
    const double scatter = 1 / std::sqrt(fit.effective_dims * count);
    fit.momentum_error = std::min(1.0, scatter * shortest_gap_);
    fit.alpha_error = 2 * scatter / shortest_gap_;
    fit.drift_error = std::sqrt(std::sqrt(2 / fit.effective_dims) / span_);
    mark_unidentified(fit);
    return fit;
  }

  /// Whether the steps' lengths differ enough for a schedule to matter.
  bool has_uneven_steps() const {
    std::vector<double> squares(increments_.count());
    for (Index i = 0; i < increments_.count(); ++i)
      squares[i] = increments_.gram(i, i) / increments_.gaps[i];
    return std::ranges::max(squares) > 1.5 * std::ranges::min(squares);
  }

  /// An optimiser's schedule scales all of a step, and not only its noise. So this fits the steps
  /// as if they had one length.
  std::optional<Fit> fit_under_schedule(double rounding_share) {
    Increments scaled = increments_;
    std::vector<double> scales(scaled.count());
    for (Index i = 0; i < scaled.count(); ++i)
      scales[i] = std::sqrt(scaled.gaps[i] / scaled.gram(i, i));
    for (Index i = 0; i < scaled.count(); ++i) {
      for (Index j = 0; j < scaled.count(); ++j) scaled.gram(i, j) *= scales[i] * scales[j];
      scaled.rounding[i + 1] *= scales[i] * scales[std::min(i + 1, scaled.count() - 1)];
    }
    scaled.rounding[0] *= scales[0] * scales[0];
    Fitter even(std::move(scaled));
    std::optional<Fit> result = even.fit(rounding_share);
    if (!result) return result;
    for (Index i = 0; i < increments_.count(); ++i)
      variances_[i] = even.variances_[i] / (scales[i] * scales[i]);
    add_decay(*result);
    return result;
  }

  std::optional<Fit> fit(double rounding_share) {
    // On a straight line the search would only chase rounding.
    if (is_noiseless({})) return std::nullopt;
    // Step sizes and parameters depend on each other, so they are found in turns.
    settle_variances({});
    Point both = coarse_search(true, true);
    for (int pass = 0; pass < 3; ++pass) {
      settle_variances(recurrence_at(both));
      both = refine(both, true, true);
    }
    if (is_noiseless(recurrence_at(both))) return std::nullopt;
    const double dims = examine(recurrence_at(both)).effective_dims;
    // The rounding is known only roughly, and must not pass for a process.
    const double needed =
        std::max(kSignificant * kSignificant / dims,
                 static_cast<double>(increments_.count()) * std::pow(rounding_share / 4, 2));

    Point only_momentum{}, only_confined{};
    side_by_side([&] { only_momentum = refine(coarse_search(true, false), true, false); },
                 [&] { only_confined = refine(coarse_search(false, true), false, true); });
    Point chosen{};
    double best_score = deviance_at(chosen);
    for (const auto& [point, terms] :
         {std::pair{only_momentum, 1}, {only_confined, 1}, {both, 2}}) {
      if (const double score = deviance_at(point) + terms * needed; score < best_score) {
        best_score = score;
        chosen = point;
      }
    }
    settle_variances(recurrence_at(chosen));
    return describe(recurrence_at(chosen), rounding_share);
  }

 private:
  /// The search runs over −log(1 − γ), and the asinh of the relaxation over the whole span.
  Recurrence recurrence_at(Point point) const {
    const double forgetting = std::exp(-point[0]);
    return {forgetting * std::sinh(std::abs(point[1])) / span_, 1 - forgetting};
  }

  /// Faster oscillations than the saved rows can show would only be aliases of slower ones.
  bool is_allowed(Recurrence recurrence) const {
    const double gamma = recurrence.momentum;
    const double most_alpha =
        shortest_gap_ < 2
            ? 2 * (1 + gamma)
            : 1 + gamma -
                  2 * std::sqrt(std::max(gamma, 0.0)) * std::cos(std::numbers::pi / shortest_gap_);
    // Rows several steps apart cannot show the sign of γ, and no optimiser has a negative one.
    return (shortest_gap_ < 2 ? gamma > -1 : gamma >= 0) && 1 - gamma > 1e-3 / span_ &&
           recurrence.alpha <= most_alpha;
  }

  double deviance(Recurrence recurrence) const {
    return run_filter(increments_, recurrence, variances_).deviance;
  }
  double deviance_at(Point point) const {
    return is_allowed(recurrence_at(point)) ? deviance(recurrence_at(point)) : INFINITY;
  }

  Point coarse_search(bool momentum, bool confined) const {
    constexpr int kPlaces = 10;
    std::vector<Point> grid;
    for (int i = 0; i < (momentum ? kPlaces : 1); ++i) {
      for (int j = 0; j < (confined ? kPlaces : 1); ++j)
        grid.push_back({std::log(span_) * i / kPlaces, std::asinh(2 * span_) * j / kPlaces});
    }
    std::vector<double> deviances(grid.size());
#pragma omp parallel for schedule(dynamic)
    for (std::size_t at = 0; at < grid.size(); ++at) deviances[at] = deviance_at(grid[at]);
    return grid[std::ranges::min_element(deviances) - deviances.begin()];
  }

  Point refine(Point start, bool momentum, bool confined) const {
    return minimize([&](Point point) { return deviance_at(point); }, start,
                    {momentum ? 0.2 : 0, confined ? -0.2 : 0});
  }

  /// Scales each step's noise until the process expects the surprises that it meets.
  void settle_variances(Recurrence recurrence) {
    for (int pass = 0; pass < 6; ++pass) {
      const Filtered filtered = run_filter(increments_, recurrence, variances_);
      for (Index i = 0; i < increments_.count(); ++i) {
        const Index source = std::max(i, kLeadingSteps);
        const double ratio = filtered.surprises[source] / filtered.expected[source];
        if (ratio > 0) variances_[i] *= ratio;
      }
      // The leading steps have no surprise to go by. Momentum that starts from rest makes them
      // short though their noise is not, and trusting them that much would look like a pull.
      for (Index i = 0; i < kLeadingSteps; ++i)
        variances_[i] = std::max(variances_[i], variances_[kLeadingSteps]);
    }
  }

  bool is_noiseless(Recurrence recurrence) const {
    const Filtered filtered = run_filter(increments_, recurrence, variances_);
    for (Index i = kLeadingSteps; i < increments_.count(); ++i) {
      if (!(filtered.surprises[i] > 1e-6 * increments_.gram(i, i))) return true;
    }
    return false;
  }

  /// Under the right process the surprises are independent.
  Leftovers examine(Recurrence recurrence) const {
    Matrix products = increments_.gram;
    run_filter(increments_, recurrence, variances_, &products);
    products = transposed(products);
    run_filter(increments_, recurrence, variances_, &products);
    return leftovers_of(products);
  }

  /// From the curvature of the deviance.
  void add_errors(Recurrence at, Fit& fit) const {
    const double gap = span_ / static_cast<double>(increments_.count());
    const double d_gamma = 0.02 * (1 - std::abs(at.momentum));
    const double d_alpha =
        0.02 * std::max(at.alpha / (1 + at.alpha * gap), (1 - at.momentum) / span_);
    const auto moved = [&](int i, int j) {
      return deviance({at.alpha + i * d_alpha, at.momentum + j * d_gamma});
    };
    const double middle = moved(0, 0);
    const double aa = moved(1, 0) + moved(-1, 0) - 2 * middle;
    const double gg = moved(0, 1) + moved(0, -1) - 2 * middle;
    const double ag = (moved(1, 1) + moved(-1, -1) - moved(1, -1) - moved(-1, 1)) / 4;
    const double overlap = aa > 0 && gg > 0 && ag * ag < aa * gg ? ag * ag / (aa * gg) : 0;
    const auto error = [&](double step, double curvature) {
      return curvature > 0
                 ? std::min(1.0,
                            step * std::sqrt(2 / (fit.effective_dims * curvature * (1 - overlap))))
                 : 1.0;
    };
    fit.alpha_error = error(d_alpha, aa);
    fit.momentum_error = error(d_gamma, gg);
  }

  /// What has died away from one row to the next cannot be told from anything faster.
  void mark_unidentified(Fit& fit) const {
    if (shortest_gap_ < 2) return;
    const double slowest_unseen = std::pow(0.01, 1 / shortest_gap_);
    if (fit.momentum < slowest_unseen) {
      fit.momentum_at_most = slowest_unseen;
      fit.momentum_error = std::max(fit.momentum_error, slowest_unseen);
    }
    if (const double least = (1 - slowest_unseen) * (1 - fit.momentum);
        fit.alpha > least && fit.momentum_at_most) {
      fit.alpha_at_least = (1 - slowest_unseen) * (1 - *fit.momentum_at_most);
      fit.alpha_error = std::max(fit.alpha_error, fit.alpha);
    }
  }

  /// A straight line through the logarithms of the noise's lengths.
  void add_decay(Fit& fit) const {
    std::vector<double> times, logs;
    double time = 0;
    for (Index i = 0; i < increments_.count(); time += increments_.gaps[i++]) {
      if (i < kLeadingSteps) continue;
      times.push_back(time + (increments_.gaps[i] - 1) / 2);
      logs.push_back(std::log(variances_[i]) / 2);
    }
    const auto count = static_cast<double>(times.size());
    const double mean_time = std::reduce(times.begin(), times.end()) / count;
    const double mean_log = std::reduce(logs.begin(), logs.end()) / count;
    double tt = 0, tl = 0, ll = 0;
    for (std::size_t i = 0; i < times.size(); ++i) {
      tt += std::pow(times[i] - mean_time, 2);
      tl += (times[i] - mean_time) * (logs[i] - mean_log);
      ll += std::pow(logs[i] - mean_log, 2);
    }
    fit.decay = -tl / tt;
    fit.decay_error = std::sqrt(std::max(0.0, ll - tl * tl / tt) / (count - 2) / tt);
    fit.noise = std::exp(mean_log + fit.decay * mean_time);
  }

  /// Whether the pull exceeds the noise of its estimate at every momentum that the errors allow.
  /// Where the momentum lasts as long as the run, a little more of it stands in for a drift.
  bool shows_drift(const Fit& fit, double rounding_share) const {
    const double margin =
        std::max(kSignificant * std::sqrt(2 / fit.effective_dims), rounding_share);
    const auto exceeds_noise = [&](double momentum) {
      const Filtered filtered = run_filter(increments_, {0, momentum}, variances_);
      return filtered.squared_pull > (1 + margin) * std::max(0.0, filtered.pull_variance);
    };
    const double more = std::min(fit.momentum + kSignificant * fit.momentum_error, 1.0);
    return exceeds_noise(fit.momentum) &&
           (fit.momentum <= 0 || fit.momentum_at_most || exceeds_noise(more));
  }

  Fit describe(Recurrence recurrence, double rounding_share) const {
    // With millions of dimensions everything is significant, so a misfit must also have some size.
    constexpr double kNoticeableCosine = 0.005;
    Fit fit;
    fit.alpha = recurrence.alpha;
    fit.momentum = recurrence.momentum;
    const Leftovers leftovers = examine(recurrence);
    fit.effective_dims = leftovers.effective_dims;
    fit.adequate = leftovers.worst_cosine <= kNoticeableCosine + rounding_share / 4;
    add_errors(recurrence, fit);
    mark_unidentified(fit);
    add_decay(fit);

    const Filtered filtered = run_filter(increments_, recurrence, variances_);
    // A process that expects too much of some step even without noise drives that noise to zero,
    // and then takes the step for an exact measurement.
    fit.adequate =
        fit.adequate && filtered.least_noise_share > 1e-3 && std::isfinite(filtered.deviance);
    const double pull_variance = std::max(0.0, filtered.pull_variance);
    const double excess = std::max(0.0, filtered.squared_pull - pull_variance);
    const double pull = std::sqrt(excess) / fit.noise;
    const double scatter = std::sqrt(2 / fit.effective_dims) * pull_variance;
    std::string trait;
    if (fit.alpha > 0) {
      trait = "confined";
      fit.start_distance = pull / fit.alpha;
      fit.critical_radius = critical_radius(recurrence);
    } else if (shows_drift(fit, rounding_share)) {
      trait = "drift";
      fit.drift = pull;
      fit.drift_error =
          std::sqrt(pull_variance / fit.effective_dims * (1 + pull_variance / (2 * excess))) /
          fit.noise;
    } else {
      fit.drift_error = std::sqrt(scatter) / fit.noise;
    }
    if (fit.momentum != 0) {
      fit.model = trait.empty() ? "momentum" : "momentum+" + trait;
    } else {
      fit.model = trait.empty() ? "walk" : trait;
    }
    return fit;
  }

  Increments increments_;
  double span_;
  double shortest_gap_;
  std::vector<double> variances_;
};

/// The tests assume far less than a model does, so they have the last word.
bool agrees_with_tests(const Fit& fit, const RandomWalkTest& test, const Stretch& whole) {
  const bool pulled = fit.alpha > 0;
  if (fit.momentum > 0 && !pulled && !neighbours_agree(test)) return false;
  const bool distant_steps_oppose = test.band_cosines.back() < 0;
  if (whole.finding == Movement::too_short) return !pulled || distant_steps_oppose;
  if (pulled) return whole.finding == Movement::confined || whole.decay_explains;
  if (fit.drift > 0) return whole.finding == Movement::directed;
  return whole.finding == Movement::diffusive;
}

}  // namespace

std::optional<Fit> fit_process(const Trajectory& trajectory, const std::vector<Index>& rows,
                               const RandomWalkTest& test, const Stretch& whole) {
  // The sign-flip test holds under any schedule, so it decides whether there is anything to fit.
  constexpr double kWorthFitting = 0.02;
  const auto checked = [&](std::optional<Fit> fit) {
    if (fit) fit->adequate = fit->adequate && agrees_with_tests(*fit, test, whole);
    return fit;
  };
  Fitter fitter(Increments(trajectory, capped(rows)));
  if (test.p_value > kWorthFitting) return checked(fitter.plain_walk());
  if (!fitter.has_uneven_steps()) return checked(fitter.fit(test.rounding_share));
  Fitter second = fitter;
  std::optional<Fit> fit, scheduled;
  side_by_side([&] { fit = checked(fitter.fit(test.rounding_share)); },
               [&] { scheduled = checked(second.fit_under_schedule(test.rounding_share)); });
  if (!fit) return fit;
  // A drift that a schedule slows down passes for a pull or for momentum, if the rows are too few
  // to prove a pattern. The pattern still lowers the effective dimension of what is left.
  const bool is_better = scheduled && scheduled->adequate &&
                         (!fit->adequate || scheduled->effective_dims > 1.5 * fit->effective_dims);
  return is_better ? scheduled : fit;
}

}  // namespace gramscope::detail
