// The headline jobs on a GPU: timed warm, checked, and printed as a Markdown table beside the CPU
// backend and the peers.
//
// Usage: gramscope_targets [--small] [PEERS], where PEERS holds what gpu_peers.py printed. It fails
// for a wrong result, and not for a missed target. --small is for the emulator.
#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <map>
#include <numbers>

#include "core/job.hpp"
#include "core/text.hpp"
#include "features/matching.hpp"
#include "gramscope/gramscope.hpp"

namespace gramscope::bench {
namespace {

using namespace detail;

struct Row {
  std::string job;
  std::string product = {};
  double seconds = 0;
  double error = 0;
  double bound = 0;
  std::string cpu = {};
};

/// Zero stands for no demand.
struct Target {
  const char* key;  ///< As gpu_peers.py has it.
  const char* text;
  double most_seconds;
  double least_ratio;
};

struct Peer {
  std::string name;
  double seconds = INFINITY;
};

std::string format_seconds(double seconds) {
  return seconds < 0.9995 ? fmt::format("{:.3g} ms", 1e3 * seconds)
                          : fmt::format("{:.3g} s", seconds);
}

double seconds_for(const std::function<void()>& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// NaN wins.
double worse(double one, double other) { return std::isnan(one) || one > other ? one : other; }

double worst_relative(std::span<const double> actual, std::span<const double> expected) {
  double worst = actual.size() == expected.size() && !actual.empty() ? 0 : NAN;
  for (std::size_t k = 0; k < actual.size() && worst >= 0; ++k)
    worst = worse(worst, std::abs(actual[k] / expected[k] - 1));
  return worst;
}

class Jobs {
 public:
  explicit Jobs(bool small) : small_(small) {}

  std::string machine() const {
    return fmt::format("On {}, and {} threads of {}.", gpu_.device(), threads_, cpu_.device());
  }

  /// Against float64 products. The CPU gets only a tenth of a walk that would take it minutes.
  Row walk(Index steps, Index dims, Spectrum spectrum) {
    const Walk whole{
        .steps = small_ ? steps / 10 : steps, .dims = small_ ? 5000 : dims, .alpha = 0.01};
    Row row{fmt::format("{} × {} walk, {}", format_count(whole.steps), format_count(whole.dims),
                        spectrum == Spectrum::top ? "top 10" : "all eigenvalues"),
            {},
            0,
            0,
            1e-4,
            {}};
    SimulationResult result;
    const auto check = [&] {
      const PcaOptions exact{.spectrum = spectrum, .precision = Precision::float64};
      row.error = worse(row.error, worst_relative(result.eigenvalues,
                                                  simulate(gpu_, result.walk, exact).eigenvalues));
    };
    row.seconds = warm([&] { result = simulate(gpu_, whole, {.spectrum = spectrum}); });
    row.product = result.run.product;
    check();
    Walk part = whole;
    if (part.dims > 1'000'000) part.dims /= 10;
    row.cpu = on_cpu([&] { result = simulate(cpu_, part, {.spectrum = spectrum}); });
    if (part.dims < whole.dims) row.cpu += " for a tenth";
    check();
    return row;
  }

  /// Some rows against the closed form in float64. The data is mostly positive, as pixels are.
  Row relu_kernel() {
    const Index n = small_ ? 100 : 32'768;
    constexpr Index kCols = 784;
    Row row{fmt::format("ReLU Φ of {} × {}, left on the device", format_count(n), kCols),
            {},
            0,
            0,
            1e-5,
            {}};
    std::vector<float> data(n * kCols);
    const MatrixView on_host = view_of(data.data(), n, kCols);
    fill_noise(cpu_, on_host);
    for (float& value : data) value += 1;
    const Job job(gpu_);
    const Array placed = upload(job.device(), on_host);
    const std::vector<Activation> relu{{Activation::Kind::relu}};
    KernelResult result;
    row.seconds = warm([&] {
      result = {};
      result = kernel(gpu_, placed, nullptr, relu, {.keep_on_device = true});
    });
    row.product = result.run.product;
    const auto dot = [&](Index i, Index j) {
      double sum = 0;
      for (Index k = 0; k < kCols; ++k) sum += double{data[i * kCols + k]} * data[j * kCols + k];
      return sum;
    };
    std::vector<double> norms(n);
    for (Index i = 0; i < n; ++i) norms[i] = std::sqrt(dot(i, i));
    std::vector<float> entries(n);
    for (Index i = 7; i < n; i += n / 8 - 1) {
      job.device().copy(rows_of(result.kernels[0].matrix, i, 1), view_of(entries.data(), 1, n));
      for (Index j = 0; j < n; ++j) {
        const double c = std::min(dot(i, j) / (norms[i] * norms[j]), 1.0);
        const double expected = (c * std::acos(-c) + std::sqrt(1 - c * c)) / std::numbers::pi;
        row.error = worse(row.error, std::abs(2 * entries[j] / (norms[i] * norms[j]) - expected));
      }
    }
    row.cpu = on_cpu([&] { kernel(cpu_, on_host, nullptr, relu); });
    return row;
  }

  /// Every eigenvalue of every member, against float64 products.
  Row repeats() {
    const Index count = small_ ? 3 : 1000;
    const std::array walks{Walk{.steps = 100, .dims = 10'000, .alpha = 0.01}};
    Row row{format_count(count) + " repeats of 100 × 10,000", {}, 0, 0, 1e-4, {}};
    const auto values = [](const SweepResult& of) {
      const Matrix& all = of.ensembles[0].eigenvalues;
      return std::span(all.data(), all.rows() * all.cols());
    };
    const SweepResult exact = sweep(gpu_, walks, count, {.precision = Precision::float64});
    SweepResult result;
    row.seconds = warm([&] { result = sweep(gpu_, walks, count); });
    row.product = result.run.product;
    row.error = worst_relative(values(result), values(exact));
    row.cpu = on_cpu([&] { result = sweep(cpu_, walks, count); });
    row.error = worse(row.error, worst_relative(values(result), values(exact)));
    return row;
  }

  /// A walk that lies on the GPU, against the same walk's spectrum from its noise in float64.
  Row pca_of_walk(Index steps, Index dims, const PcaOptions& options, const char* variant) {
    const Walk walk{.steps = small_ ? steps / 100 : steps, .dims = small_ ? 1000 : dims};
    Row row{fmt::format("`pca` of {} × {}, {}", format_count(walk.steps), format_count(walk.dims),
                        variant)};
    row.bound = options.precision == Precision::fast ? 3e-3 : 1e-4;
    const Job job(gpu_);
    const Array data(job.device(), walk.steps, walk.dims, ElementType::float32);
    generate_trajectory(gpu_, walk, data);
    PcaResult result;
    row.seconds = warm([&] { result = pca(gpu_, data, options); });
    row.product = result.run.product;
    const auto exact = simulate(gpu_, walk, {.precision = Precision::float64}).eigenvalues;
    const auto count = static_cast<std::size_t>(result.reliable_eigenvalues);
    row.error =
        worst_relative(std::span(result.eigenvalues).first(count), std::span(exact).first(count));
    return row;
  }

  /// The scores come from a second pass, and their squares must add up to the eigenvalues.
  Row tall_pca() {
    const Index rows = small_ ? 500 : 2'000'000;
    const Index cols = small_ ? 20 : 1000;
    Row row{fmt::format("`pca` of {} × {}", format_count(rows), format_count(cols))};
    row.bound = 1e-4;
    const Job job(gpu_);
    const Array data(job.device(), rows, cols, ElementType::float32);
    fill_noise(gpu_, data);
    PcaResult result;
    row.seconds = warm([&] { result = pca(gpu_, data, {.verdict = false}); });
    row.product = result.run.product;
    std::vector<double> squares(result.scores.cols());
    for (Index t = 0; t < rows; ++t) {
      for (Index k = 0; k < std::ssize(squares); ++k)
        squares[k] += std::pow(result.scores(t, k), 2);
    }
    row.error = worst_relative(squares, std::span(result.eigenvalues).first(squares.size()));
    return row;
  }

  /// Ten classes that barely touch. The error is the share of rows outside their class's cluster.
  Row clusters() {
    constexpr Index kClasses = 10, kCols = 784;
    const Index each = small_ ? 12 : 7000;
    Row row{fmt::format("`cluster` of {} × {}", format_count(kClasses * each), kCols)};
    row.bound = 1e-2;
    Mixture mixture{kCols, {}};
    for (Index number = 0; number < kClasses; ++number) {
      std::vector<double> mean(number + 1);
      mean.back() = small_ ? 20 : 6;
      mixture.classes.push_back({each, mean});
    }
    const MixtureSample sample = draw_mixture(cpu_, mixture);
    const Job job(gpu_);
    Backend& device = job.device();
    const Array data(device, kClasses * each, kCols, ElementType::float32);
    device.axpby(1, upload(device, sample.data.view()), 0, data);
    ClusterResult result;
    row.seconds = warm([&] { result = cluster(gpu_, data, {.clusters = kClasses}); });
    row.product = result.run.product;
    Matrix confusion(kClasses, kClasses);
    for (Index at = 0; at < data.rows; ++at) ++confusion(sample.labels[at], result.labels[at]);
    row.error = 1 - best_matching(confusion) / static_cast<double>(data.rows);
    return row;
  }

  /// Against the CPU's recording of the same parameters, relative to its typical entry.
  Row record() {
    constexpr Index kTensors = 300;
    const Index each = small_ ? 500 : 5'000'000;
    Row row{fmt::format("`record()` of {} bfloat16 parameters", format_count(kTensors * each)),
            "",
            0,
            0,
            1e-6,
            {}};
    const Job job(gpu_);
    const Array on_device(job.device(), kTensors, each, ElementType::bfloat16);
    const Array on_host(job.host(), kTensors, each, ElementType::bfloat16);
    const auto recorded = [&](Context& context, const Array& model, const auto& time) {
      std::vector<ConstMatrixView> tensors(kTensors);
      for (Index at = 0; at < kTensors; ++at) tensors[at] = rows_of(model, at, 1);
      const auto path =
          std::filesystem::temp_directory_path() / fmt::format("gramscope-{}.gsr", getpid());
      job.backends.owner_of(model).zero(model);
      Recorder recorder(context, path, tensors);
      fill_noise(gpu_, on_device);
      if (&model == &on_host) job.device().copy(on_device, on_host);
      time([&] { recorder.record(tensors, 1); });
      Matrix sketches = read_matrix(*open_matrix(path));
      std::filesystem::remove(path);
      return sketches;
    };
    const Matrix actual =
        recorded(gpu_, on_device, [&](const auto& call) { row.seconds = warm(call); });
    const Matrix expected =
        recorded(cpu_, on_host, [&](const auto& call) { row.cpu = on_cpu(call); });
    const double typical =
        std::sqrt(static_cast<double>(kTensors * each) / static_cast<double>(actual.cols()));
    for (Index at = 0; at < actual.cols(); ++at)
      row.error = worse(row.error, std::abs(actual(1, at) - expected(1, at)) / typical);
    return row;
  }

 private:
  /// The median of seven calls, after one that is not timed.
  double warm(const std::function<void()>& call) const {
    std::vector<double> times(small_ ? 1 : 7);
    if (!small_) call();
    for (double& time : times) time = seconds_for(call);
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  /// The faster of two calls, or the first if that takes seconds.
  std::string on_cpu(const std::function<void()>& call) const {
    const double first = seconds_for(call);
    return format_seconds(small_ || first > 3 ? first : std::min(first, seconds_for(call)));
  }

  bool small_;
  Context gpu_{{.device = "cuda"}};
  Context cpu_{{.device = "cpu"}};
  int threads_ = cpu_.engine().options.threads;
};

/// Each line has a job's key, the seconds, and a peer's name.
std::map<std::string, Peer> best_peers(const char* path) {
  std::map<std::string, Peer> best;
  std::ifstream lines(path);
  Peer peer;
  for (std::string key; std::getline(lines >> key >> peer.seconds >> std::ws, peer.name);) {
    if (peer.seconds < best[key].seconds) best[key] = peer;
  }
  return best;
}

/// Returns whether the result is right.
bool print(const Row& row, const Target& target, const std::map<std::string, Peer>& peers) {
  const auto peer = peers.find(target.key);
  const double ratio = peer != peers.end() ? peer->second.seconds / row.seconds : NAN;
  const bool right = row.error <= row.bound;
  const char* outcome = "met";
  if (target.least_ratio > 0 && std::isnan(ratio)) outcome = "no peer";
  if ((target.most_seconds > 0 && row.seconds > target.most_seconds) || ratio < target.least_ratio)
    outcome = "**missed**";
  std::cout << fmt::format("| {} | {} | {} | {:.0e}{} | {} | {} | {}: {} |", row.job, row.product,
                           format_seconds(row.seconds), row.error, right ? "" : " **wrong**",
                           std::isnan(ratio)
                               ? ""
                               : fmt::format("{}: {}, {:.2f} times as long", peer->second.name,
                                             format_seconds(peer->second.seconds), ratio),
                           row.cpu, target.text, outcome)
            << '\n'
            << std::flush;
  return right;
}

}  // namespace
}  // namespace gramscope::bench

int main(int count, char** words) try {
  using namespace gramscope;
  using namespace gramscope::bench;
  const bool small = count > 1 && std::string_view(words[1]) == "--small";
  const auto peers = best_peers(count > (small ? 2 : 1) ? words[count - 1] : "");
  Jobs jobs(small);
  std::cout << jobs.machine()
            << "\n\n| Job | Product | Time | Error | Best peer | CPU backend | Target |\n"
            << "|---|---|---|---|---|---|---|\n";
  const std::array right{
      print(jobs.walk(3000, 30'000, Spectrum::top), {"top", "3.5 ms", 3.5e-3, 0}, peers),
      print(jobs.walk(3000, 30'000, Spectrum::full),
            {"all", "`eigvalsh` alone, plus 10%", 0, 1 / 1.1}, peers),
      print(jobs.walk(1500, 25'000'000, Spectrum::top), {"wide", "160 ms", 0.16, 0}, peers),
      print(jobs.relu_kernel(), {"kernel", "6.5 ms", 6.5e-3, 0}, peers),
      print(jobs.repeats(), {"repeats", "25 ms", 25e-3, 0}, peers),
      print(jobs.pca_of_walk(1000, 2'000'000, {}, "with the verdict"), {"pca", "100 ms", 0.1, 0},
            peers),
      print(jobs.pca_of_walk(3000, 30'000, {}, "with the verdict"), {"pca", "110 ms", 0.11, 0},
            peers),
      print(jobs.pca_of_walk(3000, 30'000, {.precision = Precision::fast, .verdict = false},
                             "in `fast`, without it"),
            {"pca", "70 ms", 0.07, 0}, peers),
      print(jobs.tall_pca(), {"tall", "80 ms", 0.08, 0}, peers),
      print(jobs.clusters(), {"cluster", "350 ms", 0.35, 0}, peers),
      print(jobs.record(), {"record", "5 ms", 5e-3, 0}, peers)};
  return std::ranges::count(right, false) == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "No GPU figures: " << error.what() << "\n";
  return 1;
}
