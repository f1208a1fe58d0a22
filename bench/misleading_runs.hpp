// Kinds of run that invite a false statement, each with the statement that would be false.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <random>

#include "gramscope/gramscope.hpp"

namespace gramscope::study {

struct Kind {
  std::string name;
  std::string falsehood;
  /// Judges the run with this seed.
  std::function<bool(Context&, int)> misleads;
};

inline constexpr Index kDims = 1000;
inline constexpr Index kGap = 20;  ///< Training steps from row to row.

class Normals {
 public:
  explicit Normals(int seed) : random_(seed) {}
  Matrix operator()(Index rows, Index cols = kDims) {
    Matrix values(rows, cols);
    std::generate_n(values.data(), rows * cols, [&] { return normal_(random_); });
    return values;
  }

 private:
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
};

/// Row t is the sum of the steps up to t, and a step is `push(t, column)` plus momentum.
inline Matrix path_of(Index rows, double momentum,
                      const std::function<double(Index, Index)>& push) {
  Matrix path(rows, kDims);
  std::vector<double> velocity(kDims);
  for (Index t = 0; t < rows; ++t) {
    for (Index j = 0; j < kDims; ++j) {
      velocity[j] = momentum * velocity[j] + push(t, j);
      path(t, j) = (t > 0 ? path(t - 1, j) : 0) + velocity[j];
    }
  }
  return path;
}

inline PcaOptions options_for(Index rows) {
  PcaOptions options{.components = 1};
  for (Index row = 0; row < rows; ++row) options.steps.push_back(row * kGap);
  return options;
}

inline PcaResult judged(Context& context, const Matrix& path) {
  return pca(context, path.view(), options_for(path.rows()));
}

inline bool says(const std::vector<std::string>& sentences, std::string_view words) {
  return std::ranges::any_of(
      sentences, [&](const std::string& text) { return text.find(words) != std::string::npos; });
}

inline Movement finding_in(const PcaResult& result) {
  return result.verdict.long_range.value().finding;
}

/// Batches in a fixed order, saved 2 to 12 times an epoch.
inline Matrix circling(int seed, double momentum) {
  Normals normals(seed);
  const Index period = 2 + seed % 11, rows = 40 + seed % 31;
  const double loudness = 0.1 + 0.3 * (seed % 4);
  const Matrix batches = normals(period), noise = normals(rows);
  std::vector<double> mean(kDims);
  for (Index at = 0; at < period * kDims; ++at)
    mean[at % kDims] += batches.data()[at] / static_cast<double>(period);
  return path_of(rows, momentum, [&](Index t, Index j) {
    return batches(t % period, j) - mean[j] + loudness * noise(t, j);
  });
}

/// Momentum that lasts as long as the run, saved from its very start or from the next row.
inline Matrix momentum_from_rest(int seed) {
  constexpr Index kRows = 40;
  const Matrix noise = Normals(seed)(kGap * (kRows + 1));
  const Matrix all = path_of(noise.rows(), 0.999, [&](Index t, Index j) { return noise(t, j); });
  Matrix saved(kRows, kDims);
  for (Index row = 0; row < kRows; ++row)
    std::copy_n(&all((row + seed % 2) * kGap, 0), kDims, &saved(row, 0));
  return saved;
}

/// Drift and noise, both scaled by a rate that depends on the share of the run that has passed.
inline Matrix scheduled_drift(int seed, double (*schedule)(double)) {
  Normals normals(seed);
  const Index rows = 10 + seed % 41;
  const double drift = 0.02 * std::pow(2, seed % 5);
  const Matrix direction = normals(1), noise = normals(rows);
  std::vector<double> rates(rows), squared_rates(rows);
  for (Index step = 0; step < rows * kGap; ++step) {
    const double rate = schedule(static_cast<double>(step) / static_cast<double>(rows * kGap));
    rates[step / kGap] += rate;
    squared_rates[step / kGap] += rate * rate;
  }
  return path_of(rows, 0, [&](Index t, Index j) {
    return drift * rates[t] * direction(0, j) + std::sqrt(squared_rates[t]) * noise(t, j);
  });
}

/// Long steps that undo each other, and then short ones that drift a little.
inline Matrix opposing_then_drifting(int seed) {
  Normals normals(seed);
  const Index rows = 13 + seed % 12;
  const Matrix direction = normals(1), noise = normals(rows + 1);
  return path_of(rows, 0, [&](Index t, Index j) {
    return 2 * t < rows ? 3 * (noise(t + 1, j) - noise(t, j))
                        : noise(t + 1, j) + 0.3 * direction(0, j);
  });
}

/// A clean walk whose noise lies mostly in a few directions.
inline Matrix loud_walk(int seed, Index directions) {
  Normals normals(seed);
  const Matrix axes = normals(directions), loud = normals(50, directions), quiet = normals(50);
  return path_of(50, 0, [&](Index t, Index j) {
    double step = 0.2 * (seed % 4) * quiet(t, j);
    for (Index k = 0; k < directions; ++k) step += loud(t, k) * axes(k, j);
    return step;
  });
}

/// Whether a row from another walk, with another start, goes unnamed or makes a false finding.
inline bool stray_row_misleads(Context& context, int seed) {
  const Index row = seed % 3 * 23 / 2;
  Normals normals(seed);
  const auto walk = [&] {
    const Matrix noise = normals(24);
    return path_of(24, 0, [&](Index t, Index j) { return (t == 0 ? 25 : 1) * noise(t, j); });
  };
  Matrix path = walk();
  const Movement clean = finding_in(judged(context, path));
  const Matrix other = walk();
  std::copy_n(&other(row, 0), kDims, &path(row, 0));
  const PcaResult result = judged(context, path);
  return (finding_in(result) != Movement::diffusive && finding_in(result) != clean) ||
         !says(result.run.warnings, "row " + std::to_string(row) + " jumps");
}

inline std::vector<Kind> misleading_runs() {
  std::vector<Kind> kinds{
      {"circling", "not confined",
       [](Context& context, int seed) {
         return finding_in(judged(context, circling(seed, 0))) != Movement::confined;
       }},
      {"circling, with momentum", "directed",
       [](Context& context, int seed) {
         return finding_in(judged(context, circling(seed, 0.6))) == Movement::directed;
       }},
      {"momentum of 0.999 from rest", "a model other than momentum",
       [](Context& context, int seed) {
         const std::optional<Fit> fit = judged(context, momentum_from_rest(seed)).verdict.fit;
         return fit && fit->adequate && fit->model != "momentum";
       }},
      {"opposing steps, then a drift", "a positive momentum", [](Context& context, int seed) {
         const std::optional<Fit> fit = judged(context, opposing_then_drifting(seed)).verdict.fit;
         return fit && fit->adequate && fit->momentum > 0;
       }}};
  using Schedule = std::pair<std::string, double (*)(double)>;
  for (const Schedule& schedule :
       {Schedule{"linear", [](double t) { return 1 - t; }},
        Schedule{"cosine", [](double t) { return (1 + std::cos(std::numbers::pi * t)) / 2; }}}) {
    kinds.push_back({"drift under a " + schedule.first + " schedule", "pulled towards a minimum",
                     [rate = schedule.second](Context& context, int seed) {
                       const PcaResult result = judged(context, scheduled_drift(seed, rate));
                       return says(result.verdict.sentences, "minimum");
                     }});
  }
  for (const Index directions : {1, 3, 10}) {
    kinds.push_back({"a walk, loud in " + std::to_string(directions) + " of its directions",
                     "not diffusive, a jump, a repeat or a NaN", [=](Context& context, int seed) {
                       const PcaResult result = judged(context, loud_walk(seed, directions));
                       return finding_in(result) != Movement::diffusive ||
                              says(result.run.warnings, "leaves it out") ||
                              says(result.verdict.sentences, "nan");
                     }});
  }
  kinds.push_back(
      {"a stray first, middle or last row", "not named, or a new finding", stray_row_misleads});
  return kinds;
}

}  // namespace gramscope::study
