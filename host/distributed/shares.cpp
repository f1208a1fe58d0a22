#include "distributed/shares.hpp"

#include <algorithm>

#include "backend/traits.hpp"

namespace gramscope::detail {

Shares::Shares(std::vector<Interval> remaining, int ranks, Index alignment)
    : remaining_(std::move(remaining)), ranks_(ranks), alignment_(alignment) {
  for (const auto& [begin, end] : remaining_) total_ += end - begin;
}

Index Shares::start_of(int rank) const {
  const Index groups = ceil_div(total_, alignment_);
  const Index groups_before = groups / ranks_ * rank + std::min<Index>(rank, groups % ranks_);
  return std::min(groups_before * alignment_, total_);
}

std::vector<Interval> Shares::items_at(Interval places) const {
  std::vector<Interval> items;
  Index passed = 0;
  for (const auto& [begin, end] : remaining_) {
    const Index from = std::max(begin, begin + places.first - passed);
    const Index to = std::min(end, begin + places.second - passed);
    if (from < to) items.emplace_back(from, to);
    passed += end - begin;
  }
  return items;
}

Interval Shares::next(int rank, Index done, Index per_call) const {
  const Index first = start_of(rank) + done;
  const std::vector<Interval> items =
      items_at({first, first + std::min(per_call, size_of_share(rank) - done)});
  return items.empty() ? Interval{} : items[0];
}

std::vector<Interval> Shares::left_after(std::span<const double> done) const {
  std::vector<Interval> left;
  for (int rank = 0; rank < ranks_; ++rank) {
    const Index first = start_of(rank) + static_cast<Index>(done[rank]);
    std::ranges::copy(items_at({first, start_of(rank + 1)}), std::back_inserter(left));
  }
  return left;
}

}  // namespace gramscope::detail
