// The exact prediction at finite n. Counts of the eigenvalues above a shift bracket each one,
// however close together they lie. Once a bracket is narrow beside the gaps to its neighbours,
// inverse iteration gives the vector and the value's remaining digits.
#include <omp.h>

#include <cmath>

#include "backend/array.hpp"
#include "walk/shifted_covariance.hpp"
#include "walk/theory.hpp"

namespace gramscope::detail {
namespace {

/// Holds the eigenvalue of one rank, counted from 0.
struct Bracket {
  Index rank;
  double low, high;

  double width() const { return high - low; }
  double middle() const { return std::sqrt(low) * std::sqrt(high); }
  bool is_as_tight_as_can_be() const { return width() <= 4e-14 * low; }
};

/// Shares the shifts out among the open brackets, evenly in the logarithm. Every count then narrows
/// whichever of all the brackets hold its shift.
void narrow(const IdealMode& model, const std::vector<Bracket>& open, std::span<Bracket> all) {
  const Index count = std::ssize(open);
  CountedShifts shifts{};
  for (Index s = 0; s < kCountedShifts; ++s) {
    const Bracket& bracket = open[s % count];
    const Index place = s / count + 1;
    const Index sections = ceil_div(kCountedShifts - s % count, count) + 1;
    shifts[s] = bracket.low * std::pow(bracket.high / bracket.low,
                                       static_cast<double>(place) / static_cast<double>(sections));
  }
  const auto above = count_above(model, shifts);
  for (Bracket& bracket : all) {
    for (Index s = 0; s < kCountedShifts; ++s) {
      if (shifts[s] > bracket.low && shifts[s] < bracket.high)
        (above[s] > bracket.rank ? bracket.low : bracket.high) = shifts[s];
    }
  }
}

/// Leaves shifts for the two neighbours.
constexpr Index kRanksTogether = kCountedShifts - 2;

/// Fills in the brackets of a few ranks from `first` on.
void isolate(const IdealMode& model, Index first, double trace, std::span<Bracket> wanted) {
  // Each of three inverse iterations then shrinks a neighbour's part in the vector by half of this.
  constexpr double kShareOfGap = 1e-4;
  // Bisection of all 18 decades takes fewer.
  constexpr int kMostRounds = 60;
  std::vector<Bracket> all;
  for (Index rank = first - 1; rank <= first + std::ssize(wanted); ++rank)
    all.push_back({rank, trace * 1e-18, trace * 1.01});
  if (first == 0) all[0] = {-1, 2 * trace, 2 * trace};

  const auto gap_below = [&](std::size_t at) { return all[at].low - all[at + 1].high; };
  const auto allowed_width = [&](std::size_t at) {
    if (at == 0) return gap_below(at);
    if (at + 1 == all.size()) return gap_below(at - 1);
    return kShareOfGap * std::min(gap_below(at - 1), gap_below(at));
  };
  for (int round = 0; round < kMostRounds; ++round) {
    std::vector<Bracket> open;
    for (std::size_t at = 0; at < all.size(); ++at) {
      const bool is_listed = !open.empty() && open.back().low == all[at].low;
      if (!is_listed && all[at].width() > allowed_width(at) && !all[at].is_as_tight_as_can_be())
        open.push_back(all[at]);
    }
    if (open.empty()) break;
    narrow(model, open, all);
  }
  std::copy_n(all.begin() + 1, wanted.size(), wanted.begin());
}

/// A short prediction is over before a team of threads has started.
int threads_for(Index steps, Index count) {
  const Index tasks = steps * count > 50'000 ? ceil_div(count, kIteratedShifts) : 1;
  return static_cast<int>(std::min<Index>(tasks, omp_get_max_threads()));
}

}  // namespace

double eigenvalue_between(const IdealMode& model, Index rank, double low, double high) {
  Bracket bracket{rank, low, high};
  while (bracket.width() > 2e-4 * bracket.low) narrow(model, {bracket}, {&bracket, 1});
  return bracket.middle();
}

double bisection_bytes(Index steps, Index count) {
  return bytes_of(threads_for(steps, count) * kIterationWords, steps);
}

IdealEigenpairs eigenpairs_by_bisection(const IdealMode& model, Index count, double trace) {
  const Index steps = std::ssize(model.path);
  IdealEigenpairs pairs{Vector(count), Matrix(count, steps)};
  if (!(trace > 0)) return pairs;
  std::vector<Bracket> brackets(count);
#pragma omp parallel num_threads(threads_for(steps, count))
  {
#pragma omp for schedule(dynamic)
    for (Index first = 0; first < count; first += kRanksTogether) {
      isolate(model, first, trace,
              std::span(brackets).subspan(first, std::min(kRanksTogether, count - first)));
    }
#pragma omp for schedule(dynamic)
    for (Index first = 0; first < count; first += kIteratedShifts) {
      const Index end = std::min(first + kIteratedShifts, count);
      for (Index k = first; k < end; ++k) pairs.values[k] = brackets[k].middle();
      inverse_iteration(model, &pairs.values[first],
                        rows_of(pairs.vectors.view(), first, end - first), first);
      // The vector of a cluster mixes its members, but the counts tell their values apart.
      for (Index k = first; k < end; ++k)
        pairs.values[k] = std::fmin(std::fmax(pairs.values[k], brackets[k].low), brackets[k].high);
    }
  }
  return pairs;
}

}  // namespace gramscope::detail
