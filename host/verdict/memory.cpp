#include "verdict/memory.hpp"

#include <algorithm>
#include <cmath>

#include "verdict/median.hpp"

namespace gramscope::detail {
namespace {

/// The mean cosine of steps with the ones before them, among the steps over like gaps.
class NeighbourCosines {
 public:
  NeighbourCosines(const StepCosines& cosines, Index first, Index end) {
    for (Index i = first + 1; i < end; ++i)
      sorted_.push_back({cosines.gap(i), cosines.with_previous(i) + cosines.rounding_pull(i)});
    const auto by_gap = [](const Step& a, const Step& b) { return a.gap < b.gap; };
    if (!std::ranges::is_sorted(sorted_, by_gap)) std::ranges::sort(sorted_, by_gap);
    for (const Step& step : sorted_) running_sums_.push_back(running_sums_.back() + step.cosine);
  }

  /// Over the gaps within a factor of 1.5 of this one; 1 if there are none.
  double mean_near(double gap) const {
    const auto count_while = [&](const auto& holds) {
      return std::ranges::partition_point(sorted_, holds, &Step::gap) - sorted_.begin();
    };
    const Index first = count_while([&](double other) { return 1.5 * other < gap; });
    const Index end = count_while([&](double other) { return other <= 1.5 * gap; });
    if (first == end) return 1;
    return (running_sums_[end] - running_sums_[first]) / static_cast<double>(end - first);
  }

 private:
  struct Step {
    double gap, cosine;
  };
  std::vector<Step> sorted_;
  std::vector<double> running_sums_{0};
};

/// In whole rows, for a step over this gap. The correlation from row to row is γ to the power of
/// the gap, and no more than the mean cosine between neighbours.
double memory_over(double gap, double neighbours, double momentum) {
  // Neighbours that oppose this strongly are jitter, and no memory.
  constexpr double kJitter = -0.3;
  const double correlation = std::min(std::abs(neighbours), std::pow(momentum, gap));
  if (neighbours < kJitter || !(correlation > 0.01)) return 1;
  return std::ceil(memory_for(correlation));
}

}  // namespace

double memory_for(double correlation) { return std::log(100.0) / -std::log(correlation); }

StepRange::StepRange(const StepCosines& cosines, Index begin, Index end, double momentum)
    : first(begin), count(end - begin) {
  const NeighbourCosines neighbours(cosines, first, end);
  std::vector<double> memories;
  for (Index i = first; i < end; ++i) {
    const double gap = cosines.gap(i);
    const bool as_before = i > first && gap == cosines.gap(i - 1);
    memories.push_back(as_before ? memories.back()
                                 : memory_over(gap, neighbours.mean_near(gap), momentum));
    times.push_back(duration);
    // A little more, so that m times 1/m is never below 1.
    duration += (1 + 1e-9) / memories.back();
  }
  memory_rows = static_cast<Index>(median(std::move(memories)));
}

std::vector<Index> StepRange::far_counts(double memories) const {
  std::vector<Index> counts(count);
  for (Index i = 0, far = 0; i < count; ++i) {
    while (far < i && times[i] - times[far + 1] >= memories) ++far;
    counts[i] = far;
  }
  return counts;
}

}  // namespace gramscope::detail
