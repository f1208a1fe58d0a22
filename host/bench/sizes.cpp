#include "bench/sizes.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace gramscope::detail {
namespace {

Index to_two_digits(double value) {
  const double unit = std::pow(10.0, std::max(std::floor(std::log10(value)) - 1, 0.0));
  return std::llround(std::round(value / unit) * unit);
}

}  // namespace

std::vector<BenchSize> sizes_up_to(BenchSize full, Shrinking shrinking) {
  constexpr double kGrowth = 4, kLeastAspect = 10;
  constexpr double kShortestSide = 40, kFewestKernelRows = 128, kFewestRepeats = 2;
  std::vector<BenchSize> sizes{full};
  auto rows = static_cast<double>(full.rows), cols = static_cast<double>(full.cols);
  auto repeats = static_cast<double>(full.repeats);
  double& longer = rows > cols ? rows : cols;
  double& shorter = rows > cols ? cols : rows;
  const auto shrink = [&] {
    if (shrinking == Shrinking::repeats) return (repeats /= kGrowth) >= kFewestRepeats;
    if (shrinking == Shrinking::rows) return (rows /= std::sqrt(kGrowth)) >= kFewestKernelRows;
    // The work is shorter² · longer.
    const double factor = longer >= kGrowth * kLeastAspect * shorter ? 1 : std::cbrt(kGrowth);
    shorter /= factor;
    longer /= kGrowth / (factor * factor);
    return shorter >= kShortestSide;
  };
  const auto rounded = [](double value, Index whole) {
    return value == static_cast<double>(whole) ? whole : to_two_digits(value);
  };
  while (shrink()) {
    sizes.push_back(
        {rounded(rows, full.rows), rounded(cols, full.cols), rounded(repeats, full.repeats)});
  }
  std::ranges::reverse(sizes);
  return sizes;
}

std::string describe_size(BenchSize size) {
  return fmt::format("{}{} × {}", size.repeats > 1 ? format_count(size.repeats) + " of " : "",
                     format_count(size.rows), format_count(size.cols));
}

std::optional<Speedup> speedup_between(const Scaling& cpu, const Scaling& gpu) {
  std::optional<Speedup> speedup;
  for (const Measurement& on_cpu : cpu.measurements) {
    const auto on_gpu = std::ranges::find(gpu.measurements, on_cpu.size, &Measurement::size);
    if (on_gpu == gpu.measurements.end() || !on_gpu->passed() || !on_cpu.passed()) continue;
    const auto wins_from = [&](std::optional<BenchSize> so_far, double Measurement::* time) {
      const bool wins = (*on_gpu).*time < on_cpu.*time;
      return wins ? std::optional(so_far.value_or(on_cpu.size)) : std::nullopt;
    };
    const Speedup before = speedup.value_or(Speedup{});
    speedup = Speedup{on_cpu.size, on_cpu.seconds / on_gpu->seconds,
                      wins_from(before.wins_warm_from, &Measurement::seconds),
                      wins_from(before.wins_cold_from, &Measurement::cold_seconds)};
  }
  return speedup;
}

}  // namespace gramscope::detail
