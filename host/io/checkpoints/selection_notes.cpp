#include "io/checkpoints/selection_notes.hpp"

#include <algorithm>

#include "core/options.hpp"

namespace gramscope::detail {
namespace {

using SortedNames = std::set<std::string, NaturalOrder>;

std::string description_of(Reason reason) {
  switch (reason) {
    case Reason::unwanted:
      return "by " + option::selection();
    case Reason::optimizer:
      return "of an optimiser's state";
    case Reason::integers:
      return "of integers or booleans";
    case Reason::statistics:
      return "of batch-norm running statistics (" + option::running_stats() + " keeps them)";
    case Reason::beside_model:
      return "beside the model";
    case Reason::quantised:
      return "of frozen quantised weights and their scales";
    case Reason::counter:
      return "of counts or losses";
    case Reason::queue:
      return "with no likeness from one checkpoint to the next, as in a queue";
    case Reason::mask:
      return "of constants with infinities or NaN, as in a mask";
    case Reason::frozen:
      return "which never changes";
    case Reason::average:
      return "an averaged copy of the weights";
    default:
      return "another set of weights of the same shapes";
  }
}

std::string quoted_list(const SortedNames& names, std::size_t most = 6) {
  std::vector<std::string> items(names.size());
  std::ranges::transform(names, items.begin(), quote);
  return listing(items, most);
}

std::string note_on_branches(Reason reason, const SortedNames& names) {
  return fmt::format("left out {}, {}{}; {} chooses it", quoted_list(names),
                     names.size() > 1 && reason != Reason::frozen ? "each " : "",
                     description_of(reason), option::weights(printable(*names.begin())));
}

std::string note_on_tensors(Reason reason, const SortedNames& names) {
  const std::string start =
      fmt::format("skipped {} {}", counted(std::ssize(names), "tensor"), description_of(reason));
  if (reason < Reason::beside_model) return start + ": " + quoted_list(names, 2);
  return fmt::format("{}: {}; {} brings it back, and the further pattern * keeps the weights",
                     start, quoted_list(names), option::include(printable(*names.begin())));
}

}  // namespace

std::vector<std::string> selection_notes(const TensorTable& table) {
  constexpr Index kMostTiesListed = 3;
  std::map<Reason, SortedNames> tensors = table.skipped, branches;
  SortedNames empty, joined;
  std::vector<const Candidate*> tied;
  for (const Candidate& one : table.candidates) {
    if (one.is_kept()) {
      if (one.size == 0) empty.insert(one.name);
      joined.insert(table.bundle_of(one).label());
    } else if (one.left_out == Reason::tied) {
      tied.push_back(&one);
    } else if (one.branch.empty()) {
      tensors[one.left_out].insert(one.name);
    } else {
      branches[one.left_out].insert(one.branch);
    }
  }
  joined.erase("");

  std::vector<std::string> notes(table.notes.begin(), table.notes.end());
  if (joined.size() > 1)
    notes.push_back("joined " + quoted_list(joined) + " as parts of one model");
  for (const auto& [reason, names] : branches) notes.push_back(note_on_branches(reason, names));
  for (const auto& [reason, names] : tensors) notes.push_back(note_on_tensors(reason, names));
  if (!empty.empty()) {
    notes.push_back(fmt::format(
        "skipped {} without elements, as sharded training leaves in place of weights: {}",
        counted(std::ssize(empty), "tensor"), quoted_list(empty, 2)));
  }
  for (Index at = 0; at < std::min(std::ssize(tied), kMostTiesListed); ++at) {
    notes.push_back(fmt::format("{} is tied to {}, and counts once", quote(tied[at]->name),
                                quote(tied[at]->tied_to->name)));
  }
  if (std::ssize(tied) > kMostTiesListed)
    notes.push_back(format_count(std::ssize(tied)) + " tensors in all are tied to others");
  return notes;
}

}  // namespace gramscope::detail
