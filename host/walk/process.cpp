#include "walk/process.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

constexpr double kLongest = 1e12;

void check_alpha(const char* name, double alpha, double momentum) {
  if (!(alpha >= 0 && alpha <= 2 * (1 + momentum))) {
    reject("{} {} diverges: with momentum {} it must be between 0 and {}", name, alpha, momentum,
           2 * (1 + momentum));
  }
}

void check_one_each(const std::vector<double>& values, const char* noun, Index dims) {
  if (!values.empty() && std::ssize(values) != dims) {
    reject("the walk has {} for {}", counted(std::ssize(values), noun), counted(dims, "dimension"));
  }
}

void check_curvatures(const Walk& walk) {
  const Curvatures& curvatures = walk.curvatures;
  if (!has_curvatures(walk)) return;
  if (walk.alpha != 0) reject("curvatures take the place of alpha, so give only one of them");
  check_one_each(curvatures.values, "curvature", walk.dims);
  for (const double alpha : curvatures.values) check_alpha("the curvature", alpha, walk.momentum);
  if (curvatures.law == Curvatures::Law::none) return;
  if (!curvatures.values.empty()) reject("curvatures come from a law or from values, not both");
  check_alpha("the curvature", curvatures.low, walk.momentum);
  check_alpha("the curvature", curvatures.high, walk.momentum);
  if (curvatures.low > curvatures.high) {
    reject("the lowest curvature, {}, is above the highest, {}", curvatures.low, curvatures.high);
  }
  if (curvatures.law == Curvatures::Law::log_uniform && curvatures.low == 0) {
    reject("log-uniform curvatures must be above 0");
  }
}

void check_noise(const Walk& walk) {
  const Noise& noise = walk.noise;
  if (noise.law == NoiseLaw::student_t && !(noise.degrees >= 2.001 && noise.degrees <= 1e6)) {
    reject(
        "Student-t noise has a variance only above 2 degrees of freedom: give 2.001 to 1e6, not {}",
        noise.degrees);
  }
  const Matrix& covariance = noise.covariance;
  if (int{!noise.variances.empty()} + int{covariance.rows() > 0} + int{noise.random_covariance} >
      1) {
    reject("the noise takes only one of variances, a covariance and a random covariance");
  }
  check_one_each(noise.variances, "variance", walk.dims);
  if (covariance.rows() > 0 && (covariance.rows() != walk.dims || covariance.cols() != walk.dims)) {
    reject("the noise's covariance is {0} × {1}, but must be {2} × {2}", covariance.rows(),
           covariance.cols(), walk.dims);
  }
  relative_variances(walk);
}

}  // namespace

void check_walk(const Walk& walk) {
  if (walk.steps < 1 || walk.steps > kMaxNoiseRows) {
    reject("steps must be between 1 and {}, not {}", format_count(kMaxNoiseRows), walk.steps);
  }
  constexpr Index kMostDims = Index{1} << 53;
  if (walk.dims < 1 || walk.dims > kMostDims) {
    reject("dims must be between 1 and {}, not {}", format_count(kMostDims), walk.dims);
  }
  if (walk.repeat < 0 || walk.repeat >= kMaxRepeats) {
    reject("repeat must be between 0 and {}, not {}", format_count(kMaxRepeats - 1), walk.repeat);
  }
  if (!(std::abs(walk.momentum) <= 1)) {
    reject("momentum {} diverges: it must be between -1 and 1", walk.momentum);
  }
  check_alpha("alpha", walk.alpha, walk.momentum);
  for (const auto& [name, length] : {std::pair{"drift", walk.drift}, {"start", walk.start}}) {
    if (!(length >= 0 && length <= kLongest)) {
      reject("{} is a length, and must be between 0 and {:g}, not {}", name, kLongest, length);
    }
  }
  if (!(walk.decay >= 0 && std::isfinite(walk.decay))) {
    reject("decay must be finite and not negative, since growing steps diverge; it is {}",
           walk.decay);
  }
  if (walk.start_on_sphere && walk.start != 0) reject("a walk has only one start");
  check_curvatures(walk);
  check_noise(walk);
  if (const std::string reason = why_not_wishart(walk);
      walk.method == Method::wishart && !reason.empty()) {
    reject("the wishart method does not apply, because {}; use the direct one", reason);
  }
}

std::string why_not_wishart(const Walk& walk) {
  if (walk.noise.law != NoiseLaw::gaussian) return "the noise is not Gaussian";
  if (has_curvatures(walk)) return "the dimensions differ in curvature";
  if (!is_isotropic(walk)) return "the noise is not isotropic";
  return walk.steps > walk.dims ? "there are more steps than dimensions" : "";
}

Forcing forcing_of(const Walk& walk) {
  const double scale = 1 / std::sqrt(static_cast<double>(walk.dims));
  return {.scale = scale, .decay = walk.decay, .drift = walk.drift * scale};
}

NoiseBlock noise_of(const Walk& walk) {
  return {.seed = walk.seed,
          .repeat = walk.repeat,
          .law = walk.noise.law,
          .degrees = static_cast<float>(walk.noise.degrees)};
}

double alpha_of(const Walk& walk, Index dim) {
  const auto& [law, low, high, values] = walk.curvatures;
  if (law == Curvatures::Law::none) return values.empty() ? walk.alpha : values[dim];
  const double quantile = (static_cast<double>(dim) + 0.5) / static_cast<double>(walk.dims);
  if (law == Curvatures::Law::uniform) return std::lerp(low, high, quantile);
  return std::clamp(std::exp(std::lerp(std::log(low), std::log(high), quantile)), low, high);
}

std::vector<double> relative_variances(const Walk& walk) {
  std::vector<double> variances = walk.noise.variances;
  const Matrix& covariance = walk.noise.covariance;
  for (Index dim = 0; dim < covariance.rows(); ++dim) variances.push_back(covariance(dim, dim));
  if (variances.empty()) return variances;
  const auto bad = std::ranges::find_if(
      variances, [](double variance) { return !(variance >= 0 && variance < 1e250); });
  if (bad != variances.end()) {
    reject("the noise's variance in dimension {} (counted from 0) is {}", bad - variances.begin(),
           *bad);
  }
  const double mean =
      std::reduce(variances.begin(), variances.end()) / static_cast<double>(walk.dims);
  if (mean == 0) reject("the noise's variances are all zero");
  for (double& variance : variances) variance /= mean;
  return variances;
}

}  // namespace gramscope::detail
