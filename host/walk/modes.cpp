#include "walk/modes.hpp"

#include <cmath>
#include <map>
#include <numeric>

#include "core/text.hpp"
#include "pca/gram.hpp"

namespace gramscope::detail {
namespace {

/// Curvatures so close that a two-point Gauss rule stands for them within about 1e-5.
class Bin {
 public:
  void add(double alpha, double weight) {
    if (weight == 0) return;
    if (moments_[0] == 0) first_ = lowest_ = highest_ = alpha;
    lowest_ = std::min(lowest_, alpha);
    highest_ = std::max(highest_, alpha);
    const double offset = alpha == first_ ? 0 : alpha / first_ - 1;
    for (double& moment : moments_) moment += std::exchange(weight, weight * offset);
  }

  /// Calls take(alpha, weight) for each point of the rule.
  template <class Take>
  void for_each_point(const Take& take) const {
    const double weight = moments_[0];
    if (weight == 0) return;
    const auto alpha_at = [&](double offset) {
      return std::clamp(first_ * (1 + offset), lowest_, highest_);
    };
    const double mean = moments_[1] / weight;
    const double variance = moments_[2] / weight - mean * mean;
    if (variance <= 1e-9 * moments_[2] / weight) return take(alpha_at(mean), weight);
    const double lean = (moments_[3] / weight - mean * (3 * variance + mean * mean)) / variance / 2;
    const double reach = std::sqrt(variance + lean * lean);
    for (const double side : {-1.0, 1.0}) {
      take(alpha_at(mean + lean + side * reach), weight * (1 - side * lean / reach) / 2);
    }
  }

 private:
  std::array<double, 4> moments_{};
  double first_ = 0, lowest_ = 0, highest_ = 0;
};

/// Bins are narrow in the logarithm of the distance to either limit of stability, and in the phase
/// that an oscillation reaches before it fades.
double bin_of(const Walk& walk, double alpha) {
  const double limit = 2 * (1 + walk.momentum);
  if (alpha == 0) return -HUGE_VAL;
  if (alpha == limit) return HUGE_VAL;
  const double memory =
      std::min(static_cast<double>(walk.steps), 1 / (1 - std::abs(walk.momentum)));
  return std::floor(6 * std::log(alpha / (limit - alpha)) +
                    4 * memory * std::asin(std::sqrt(alpha / limit)));
}

std::vector<Mode> modes_of(const Walk& walk) {
  if (!has_curvatures(walk)) return {{recurrence_of(walk), 1, 1}};
  const std::vector<double> variances = relative_variances(walk);
  // A law is smooth, so beyond its flattest dimensions one can stand for many.
  const bool smooth = walk.curvatures.values.empty() && variances.empty();
  const Index longest_run = smooth ? std::max<Index>(walk.dims >> 16, 1) : 1;
  std::map<double, Bin> by_dims, by_noise;
  for (Index dim = 0, run = 1; dim < walk.dims; dim += run) {
    run = std::min(std::clamp<Index>(dim / 256, 1, longest_run), walk.dims - dim);
    const double alpha =
        std::midpoint(alpha_of(walk, dim + (run - 1) / 2), alpha_of(walk, dim + run / 2));
    const double share = static_cast<double>(run) / static_cast<double>(walk.dims);
    by_dims[bin_of(walk, alpha)].add(alpha, share);
    if (!variances.empty()) by_noise[bin_of(walk, alpha)].add(alpha, share * variances[dim]);
  }
  std::vector<Mode> modes;
  for (const auto& entry : by_dims) {
    entry.second.for_each_point([&](double alpha, double share) {
      modes.push_back({{alpha, walk.momentum}, variances.empty() ? share : 0, share});
    });
  }
  for (const auto& entry : by_noise) {
    entry.second.for_each_point(
        [&](double alpha, double share) { modes.push_back({{alpha, walk.momentum}, share, 0}); });
  }
  return modes;
}

}  // namespace

Modes::Modes(const Walk& walk)
    : modes_(modes_of(walk)), start_(walk.start), on_sphere_(walk.start_on_sphere) {
  double by_noise = 0;
  double by_dims = 0;
  for (const Mode& mode : modes_) {
    const double square = std::pow(detail::critical_radius(mode.recurrence).value_or(NAN), 2);
    by_noise += mode.noise_share * square;
    by_dims += mode.dims_share * square;
  }
  if (std::isfinite(by_noise)) radius_ = std::sqrt(by_noise);
  if (!on_sphere_) return;
  if (!radius_) reject("this walk never settles, so it has no critical sphere to start on");
  start_ = std::sqrt(by_noise / by_dims);
}

double Modes::start(Recurrence recurrence) const {
  return on_sphere_ ? start_ * detail::critical_radius(recurrence).value_or(0) : start_;
}

}  // namespace gramscope::detail
