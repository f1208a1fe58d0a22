// The numbers in the name of a checkpoint, and what the words beside them say that they count.
#pragma once

#include "io/checkpoints/checkpoint.hpp"

namespace gramscope::detail {

/// From `epoch` on they count the progress of training, and a later one does so more finely.
enum class Meaning : std::uint8_t { none, score, seed, epoch, checkpoint, sample, token, step };

struct NameField {
  double value = 0;  ///< With any k, M or B multiplied out, and without a sign.
  Meaning meaning = Meaning::none;
  std::string fraction = {};  ///< The digits after a decimal point.
  bool is_count = true;       ///< It is written as one: 1.5k is, and 2.0 is not.

  /// Scores do not tell the time, and a decimal is a score unless it is said to count.
  bool may_count() const {
    return meaning != Meaning::score && (is_count || meaning >= Meaning::epoch);
  }
};

struct NumberedName {
  Checkpoint checkpoint;
  std::vector<NameField> fields;
  std::string pattern;  ///< Its words, with # for each number.
  /// The pattern up to the step or epoch, after which may come a score or a hash.
  std::string head;
  std::size_t fields_in_head = 0;
  bool is_copy = false;  ///< It calls itself the best, the last or the like.

  explicit NumberedName(Checkpoint named);
  /// The values of the fields that may count.
  std::vector<double> numbers() const;
  Meaning clearest_meaning() const;
  std::string path() const { return checkpoint.place.string(); }
};

}  // namespace gramscope::detail
