#include "io/checkpoints/ties.hpp"

#include <algorithm>

namespace gramscope::detail {
namespace {

/// In the order in which their names are kept: an input embedding's comes before its head's.
Candidates by_precedence(TensorTable& table) {
  Candidates candidates;
  for (Candidates& bundle : table.kept_by_bundle()) {
    std::ranges::sort(bundle, {}, [](const Candidate* one) {
      return std::pair(one->name.starts_with("lm_head."), std::string_view(one->name));
    });
    std::ranges::copy(bundle, std::back_inserter(candidates));
  }
  return those(candidates, [](const Candidate& one) { return one.size > 0; });
}

auto view_in(const Candidate& candidate, Index row) {
  const Slot& slot = candidate.slots[row];
  return std::tuple(slot.bytes.get(), slot.offset, slot.scalar.size, slot.scalar.negated,
                    candidate.shape, slot.strides ? *slot.strides : Shape());
}

bool are_equal_in(const Candidate& one, const Candidate& other, Index row) {
  return !one.slots[row].bytes || !other.slots[row].bytes ||
         view_in(one, row) == view_in(other, row) ||
         have_equal_values(one.tensor(row), other.tensor(row));
}

void tie(Candidate& alias, const Candidate& kept) {
  alias.left_out = Reason::tied;
  alias.tied_to = &kept;
}

}  // namespace

void tie_views(TensorTable& table) {
  const Candidates candidates = by_precedence(table);
  std::set<std::pair<Candidate*, Candidate*>> tried;
  for (Index row = 0; row < table.rows(); ++row) {
    std::map<decltype(view_in(*candidates[0], row)), Candidate*> first_with_view;
    for (Candidate* alias : candidates) {
      if (!alias->is_kept() || !alias->slots[row].bytes) continue;
      Candidate* first = first_with_view.emplace(view_in(*alias, row), alias).first->second;
      if (first == alias || !tried.emplace(first, alias).second) continue;
      // A copy of the model may share its storage at the start, and then go its own way.
      bool equal = true;
      for (Index other = 0; equal && other < table.rows(); ++other)
        equal = are_equal_in(*first, *alias, other);
      if (!equal) continue;
      tie(*alias, *first);
      for (Index other = 0; other < table.rows(); ++other) {
        if (!first->slots[other].bytes) first->slots[other] = alias->slots[other];
      }
      if (first->is_complete()) first->problem.clear();
    }
  }
}

void tie_copies(TensorTable& table) {
  constexpr Index kSmallestMatrix = 16;
  const Index last = table.rows() - 1;
  std::map<std::pair<Shape, std::string_view>, const Candidate*> first_with_sample;
  for (Candidate* alias : by_precedence(table)) {
    if (!is_sampled(*alias)) continue;
    const std::span values = values_of(alias->sample);
    const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    const Candidate& first =
        *first_with_sample.emplace(std::pair(alias->shape, bytes), alias).first->second;
    // Two biases that are added to one sum stay equal without being tied.
    const bool is_matrix = alias->shape.size() >= 2 && alias->size >= kSmallestMatrix;
    if (&first == alias || (!is_matrix && first.bundle == alias->bundle) ||
        std::ranges::any_of(values, is_extreme))
      continue;
    if ((moves(first) || !have_equal_values(first.tensor(0), first.tensor(last))) &&
        are_equal_in(first, *alias, last) && are_equal_in(first, *alias, last / 2) &&
        are_equal_in(first, *alias, 0))
      tie(*alias, first);
  }
}

}  // namespace gramscope::detail
