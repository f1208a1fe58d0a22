// For n population eigenvalues τ and m samples, the Marchenko–Pastur map
//
//     z(u) = u + (u/m) Σ τ/(u − τ)
//
// is real on a curve u = a + ib, where Σ τ²/|u − τ|² = m or b = 0. Along it, z runs through the
// sample's spectrum, whose density is m b/(π |u|²), and the number of eigenvalues above z is
//
//     n − (Σ arg(τ − ū) + (n − m) arg u − m Im(z/u))/π
//
// The eigenvalue of rank k, from 0, is expected where that count is about k + ½.
#include "core/finite_spectrum.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <utility>

namespace gramscope::detail {
namespace {

class MarchenkoPasturCurve {
 public:
  /// The population is positive, and descends from 1.
  MarchenkoPasturCurve(std::vector<double> population, double samples)
      : tau_(std::move(population)), samples_(samples) {}

  /// No eigenvalue lies beyond this, and neither does |a|.
  double reach() const {
    return std::pow(1 + std::sqrt(static_cast<double>(tau_.size()) / samples_), 2);
  }

  /// By Newton's method on a, within a bracket that is halved where a step leaves it.
  double eigenvalue(Index rank) const {
    const double count = count_above_mean(rank);
    const double unit = tau_[rank];
    double low = -reach();
    double high = reach();
    double a = unit;
    for (int step = 0;; ++step) {
      const Point point = at(a);
      const double excess = point.above - count;
      const double move = excess / point.density;
      if (std::abs(excess) < 0.02 && std::abs(move) < 1e-2 * point.z) return point.z + move;
      if (step == 100) return point.z;
      (excess > 0 ? low : high) = a;
      a += move * point.a_by_z;
      if (a > low && a < high && step % 8 != 7) continue;
      // The bracket spans many decades, and may hold 0.
      a = unit * std::sinh((std::asinh(low / unit) + std::asinh(high / unit)) / 2);
    }
  }

 private:
  struct Point {
    double z, above, density, a_by_z;
  };

  /// Close to 0 an eigenvalue's law is skewed, and its mean lies above its quantile. That shift
  /// depends only on its place from the end and on |m − n|; the form was fitted to Wishart draws.
  double count_above_mean(Index rank) const {
    const auto n = static_cast<double>(tau_.size());
    const double from_end = std::min(n, samples_) - static_cast<double>(rank);
    const double skew = 0.28 / std::sqrt(from_end * (from_end + std::abs(samples_ - n)));
    return static_cast<double>(rank) + 0.5 - skew;
  }

  /// b², or nearly 0 between the parts of the spectrum. The reciprocal of the sum is concave in b²,
  /// so Newton's method rises to it from a value that is too low.
  double squared_height(double a) const {
    double square = 1e-30 * (a * a + tau_.back() * tau_.back());
    for (const double tau : tau_)
      square = std::max(square, tau * tau / samples_ - (tau - a) * (tau - a));
    for (int step = 0; step < 100; ++step) {
      double sum = 0;
      double slope = 0;
#pragma omp simd reduction(+ : sum, slope)
      for (std::size_t i = 0; i < tau_.size(); ++i) {
        const double tau = tau_[i];
        const double inverse = 1 / ((tau - a) * (tau - a) + square);
        sum += tau * tau * inverse;
        slope += tau * tau * inverse * inverse;
      }
      const double rise = sum * (sum / samples_ - 1) / slope;
      square += std::max(rise, 0.0);
      if (rise < 1e-4 * square) break;
    }
    return square;
  }

  /// Σ arg(τ − a + ib), from the turns of their product, which spares an arctangent for each.
  double angle_sum(double a, double b) const {
    double real = 1;
    double imaginary = 0;
    double half_turns = 0;
    for (const double tau : tau_) {
      const double scale = 1 / (std::abs(tau - a) + b);
      const double x = (tau - a) * scale;
      const double y = b * scale;
      imaginary = std::exchange(real, real * x - imaginary * y) * y + imaginary * x;
      if (imaginary < 0) {
        ++half_turns;
        real = -real;
        imaginary = -imaginary;
      }
      if (std::abs(real) + imaginary < 1e-100) {
        real *= 1e100;
        imaginary *= 1e100;
      }
    }
    return half_turns * std::numbers::pi + std::atan2(imaginary, real);
  }

  Point at(double a) const {
    const double square = squared_height(a);
    const double b = std::sqrt(square);
    // Σ τ/(u − τ) = along − ib · across, and z′ = 1 − (second_real − i second_imaginary)/m.
    double along = 0, across = 0, second_real = 0, second_imaginary = 0;
#pragma omp simd reduction(+ : along, across, second_real, second_imaginary)
    for (std::size_t i = 0; i < tau_.size(); ++i) {
      const double tau = tau_[i];
      const double inverse = 1 / ((a - tau) * (a - tau) + square);
      const double weight = tau * tau * inverse;
      along += tau * inverse * (a - tau);
      across += tau * inverse;
      second_real += weight * inverse * ((a - tau) * (a - tau) - square);
      second_imaginary += weight * inverse * 2 * b * (a - tau);
    }
    const std::complex<double> slope(1 - second_real / samples_, second_imaginary / samples_);
    const auto n = static_cast<double>(tau_.size());
    // Real samples add arg z′/2π to the count, a quarter of an eigenvalue at each edge.
    const double below =
        angle_sum(a, b) + (n - samples_) * std::atan2(b, a) + b * across - std::arg(slope) / 2;
    return {a + (a * along + square * across) / samples_, n - below / std::numbers::pi,
            samples_ * b / (std::numbers::pi * (a * a + square)), (1.0 / slope).real()};
  }

  std::vector<double> tau_;
  double samples_;
};

/// On the straight line through ranks `first` and `last`, with both axes logarithmic.
double between_ranks(const std::vector<double>& values, Index first, Index last, Index rank) {
  const auto place = [&](Index at) {
    return std::log((static_cast<double>(at) + 1) / (static_cast<double>(first) + 1));
  };
  return values[first] * std::pow(values[last] / values[first], place(rank) / place(last));
}

}  // namespace

std::vector<double> interpolated_spectrum(Index count, double low, double high,
                                          const ValueAtRank& value_at) {
  constexpr double kTolerance = 3e-3;
  // Centring lowers every other one of the leading values, so they lie on no smooth curve.
  constexpr Index kFirstInterpolated = 24;
  std::vector<double> values(count);
  if (count == 0) return values;
  values[0] = value_at(0, low, high);
  if (count > 1) values.back() = std::min(values[0], value_at(count - 1, low, values[0]));
  using Span = std::pair<Index, Index>;
  for (std::vector<Span> spans{{0, count - 1}}, halves; !spans.empty();
       spans = std::exchange(halves, {})) {
    std::erase_if(spans, [](Span span) { return span.second - span.first < 2; });
#pragma omp parallel for schedule(dynamic) if (count > 100)
    for (std::size_t index = 0; index < spans.size(); ++index) {
      const Span span = spans[index];
      const double least = values[span.second], most = values[span.first];
      const Index middle = (span.first + span.second) / 2;
      values[middle] = std::clamp(value_at(middle, least, most), least, most);
    }
    for (const auto& [first, last] : spans) {
      const Index middle = (first + last) / 2;
      // One point can agree by chance, so a span must also be short beside its way to either end.
      const bool smooth =
          first >= kFirstInterpolated && last - first <= std::min(first, count - last) &&
          std::abs(between_ranks(values, first, last, middle) / values[middle] - 1) < kTolerance;
      for (const auto& [from, to] : {Span{first, middle}, Span{middle, last}}) {
        if (!smooth) halves.emplace_back(from, to);
        for (Index rank = from + 1; smooth && rank < to; ++rank)
          values[rank] = between_ranks(values, from, to, rank);
      }
    }
  }
  return values;
}

std::vector<double> finite_spectrum(const std::vector<double>& population, double samples,
                                    Index count) {
  std::vector<double> relative;
  for (const double value : population) {
    if (value > 1e-30 * population[0]) relative.push_back(value / population[0]);
  }
  const auto rank = static_cast<Index>(std::min(static_cast<double>(relative.size()), samples));
  const MarchenkoPasturCurve curve(std::move(relative), samples);
  std::vector<double> values = interpolated_spectrum(
      std::min(count, rank), 1e-60, curve.reach(),
      [&](Index at, double low, double /*high*/) { return std::max(low, curve.eigenvalue(at)); });
  for (double& value : values) value *= population[0];
  values.resize(count);
  return values;
}

}  // namespace gramscope::detail
