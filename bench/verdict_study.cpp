// How often the verdict is right, on seeded processes whose truth is known. The exit status says
// whether every figure is within its limit.
//
// Usage: gramscope_study [RUNS_FOR_FALSE_ALARMS [RUNS_FOR_FITS [RUNS_FOR_SENTENCES]]]
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "gramscope/gramscope.hpp"
#include "math/portable.hpp"
#include "misleading_runs.hpp"

namespace {

using namespace gramscope;
using Random = std::mt19937_64;

struct Scenario {
  std::string name;
  Walk walk;
  std::vector<Index> steps;
  bool anisotropic = false;
  bool heavy_tailed = false;
  double bfloat16_step = 0;  ///< If set, weights near 0.02 move by this much, and are rounded.
  /// If set, it scales each step, given the share of the run that has passed.
  double (*schedule)(double) = nullptr;
};

std::vector<Index> steps_from(Index first, Index count, Index gap, Index unevenness = 1) {
  std::vector<Index> steps{first};
  while (std::ssize(steps) < count)
    steps.push_back(steps.back() + gap + std::ssize(steps) * std::ssize(steps) % unevenness);
  return steps;
}

class Run : public Source {
 public:
  Run(Context& context, const Scenario& scenario, std::uint64_t seed)
      : steps_(scenario.steps), path_(steps_.back() + 1, scenario.walk.dims) {
    Walk walk = scenario.walk;
    walk.steps = path_.rows();
    walk.seed = seed;
    generate_trajectory(context, walk, path_.view());
    Random random(seed);
    std::student_t_distribution<double> heavy(2.5);
    std::normal_distribution<double> normal;
    for (Index j = 0; j < cols(); ++j) {
      const double start = 0.02 * normal(random);
      double unscaled = 0;
      for (Index t = 0; t < path_.rows(); ++t) {
        double& x = path_(t, j);
        if (scenario.schedule != nullptr) {
          const double rate =
              scenario.schedule(static_cast<double>(t) / static_cast<double>(path_.rows()));
          const double step = x - unscaled;
          unscaled = x;
          x = (t > 0 ? path_(t - 1, j) : 0) + rate * step;
        }
        if (scenario.heavy_tailed) x = (t > 0 ? path_(t - 1, j) : 0) + heavy(random);
        if (scenario.anisotropic) x /= std::sqrt(static_cast<double>(j + 1));
        if (scenario.bfloat16_step > 0) {
          x = static_cast<double>(detail::Bfloat16(
              start + x * scenario.bfloat16_step * std::sqrt(static_cast<double>(cols()))));
        }
      }
    }
  }
  Index rows() const override { return std::ssize(steps_); }
  Index cols() const final { return path_.cols(); }
  ElementType type() const override { return ElementType::float64; }
  std::vector<Index> steps() const override { return steps_; }
  void read(Index first_row, Index first_col, MatrixView out) const override {
    for (Index row = 0; row < out.rows; ++row)
      std::copy_n(&path_(steps_[first_row + row], first_col), out.cols, out.row<double>(row));
  }

 private:
  std::vector<Index> steps_;
  Matrix path_;
};

std::vector<Verdict> judge_runs(const Scenario& scenario, int runs) {
  static std::uint64_t first_seed = 0;
  std::vector<Verdict> verdicts(runs);
#pragma omp parallel for schedule(dynamic)
  for (int run = 0; run < runs; ++run) {
    Context context({.device = "cpu", .threads = 1});
    const std::uint64_t seed = first_seed + run;
    verdicts[run] =
        pca(context, Run(context, scenario, seed), {.components = 1, .seed = seed}).verdict;
  }
  first_seed += runs;
  return verdicts;
}

bool study_false_alarms(int runs) {
  const Walk plain{.dims = 2000};
  const std::vector<Index> steps = steps_from(0, 100, 1);
  std::vector<Scenario> scenarios{{"plain", plain, steps},
                                  {"decaying", {.dims = 2000, .decay = 0.03}, steps},
                                  {"anisotropic", plain, steps, true},
                                  {"heavy-tailed", plain, steps, false, true},
                                  {"unevenly sampled", plain, steps_from(0, 100, 1, 7)}};
  const auto cosine = [](double t) {
    return std::min(20 * t + 0.01, (1 + std::cos(std::numbers::pi * t)) / 2);
  };
  scenarios.push_back({"warm-up and cosine schedule", plain, steps, false, false, 0, cosine});
  scenarios.push_back(
      {"linear schedule", plain, steps, false, false, 0, [](double t) { return 1 - t; }});
  scenarios.push_back({"stepped schedule", plain, steps, false, false, 0,
                       [](double t) { return std::pow(0.1, std::floor(3 * t)); }});
  for (const double step : {1e-5, 5e-5, 1e-4, 3e-4, 1e-3}) {
    scenarios.push_back(
        {fmt::format("bfloat16, steps of {:g}", step), plain, steps, false, false, step});
  }
  fmt::print("False alarms at level 5%; n = 100, d = 2,000, {} runs each\n", runs);
  bool passed = true;
  for (const Scenario& scenario : scenarios) {
    double alarms = 0, withheld = 0, named = 0;
    for (const Verdict& verdict : judge_runs(scenario, runs)) {
      withheld += verdict.random_walk ? 0 : 100.0 / runs;
      alarms += verdict.random_walk && verdict.random_walk->p_value <= 0.05 ? 100.0 / runs : 0;
      named += verdict.fit && verdict.fit->model != "walk" ? 100.0 / runs : 0;
    }
    const bool fine = alarms <= 8 && named <= 10 && (alarms >= 2 || scenario.bfloat16_step > 0);
    fmt::print("  {:<28} {:4.1f}%   another model named {:4.1f}%   no p-value {:3.0f}%{}\n",
               scenario.name, alarms, named, withheld, fine ? "" : "   FAILED");
    passed = passed && fine;
  }
  return passed;
}

bool study_fits(int runs) {
  const std::vector<std::pair<std::string, Walk>> processes{
      {"walk", {}},
      {"drift", {.drift = 0.1}},
      {"confined", {.alpha = 0.02}},
      {"momentum", {.momentum = 0.9}},
      {"momentum+drift", {.momentum = 0.5, .drift = 0.2}},
      {"momentum+confined", {.alpha = 0.01, .momentum = 0.9}}};
  const std::vector<std::pair<std::string, std::vector<Index>>> savings{
      {"every step", steps_from(0, 200, 1)},
      {"middle window", steps_from(400, 200, 1)},
      {"every fifth", steps_from(4, 200, 5)}};
  fmt::print(
      "\nFits; n = 200, d = 10,000, {} runs each\n  {:<34} right model   worst alpha error   worst "
      "momentum error\n",
      runs, "");
  bool passed = true;
  for (auto [model, walk] : processes) {
    walk.dims = 10'000;
    for (const auto& [saving, steps] : savings) {
      int right = 0;
      double alpha_error = 0, momentum_error = 0;
      for (const Verdict& verdict : judge_runs({model, walk, steps}, runs)) {
        const Fit& fit = verdict.fit.value();
        right += fit.model == model && fit.adequate ? 1 : 0;
        alpha_error = std::max(std::abs(fit.alpha - walk.alpha), alpha_error);
        momentum_error = std::max(std::abs(fit.momentum - walk.momentum), momentum_error);
      }
      const bool fine = 10 * right >= 9 * runs && alpha_error <= 0.005 && momentum_error <= 0.02;
      fmt::print("  {:<34} {:10}% {:19.5f} {:22.4f}{}\n", model + ", " + saving, 100 * right / runs,
                 alpha_error, momentum_error, fine ? "" : "   FAILED");
      passed = passed && fine;
    }
  }
  return passed;
}

bool study_sentences(int runs) {
  fmt::print("\nFalse statements about misleading runs; {} runs each\n", runs);
  bool passed = true;
  for (const study::Kind& kind : study::misleading_runs()) {
    int wrong = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : wrong)
    for (int run = 0; run < runs; ++run) {
      Context context({.device = "cpu", .threads = 1});
      wrong += kind.misleads(context, run) ? 1 : 0;
    }
    const bool fine = 20 * wrong <= runs;
    fmt::print("  {:<44} {:<42} {:4.1f}%{}\n", kind.name, kind.falsehood, 100.0 * wrong / runs,
               fine ? "" : "   FAILED");
    passed = passed && fine;
  }
  return passed;
}

}  // namespace

int main(int count, char** words) try {
  const bool calibrated = study_false_alarms(count > 1 ? std::stoi(words[1]) : 300);
  // A false finding withholds the model, so 20 runs would miss the limit of 90% by chance.
  const bool fitted = study_fits(count > 2 ? std::stoi(words[2]) : 100);
  const bool truthful = study_sentences(count > 3 ? std::stoi(words[3]) : 200);
  return calibrated && fitted && truthful ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
