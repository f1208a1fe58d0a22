// The orders in time that the numbers in the names of checkpoints may stand for.
#pragma once

#include "io/checkpoints/numbered_name.hpp"

namespace gramscope::detail {

struct Reading {
  /// For each name, what to sort it by. No two are equal.
  std::vector<std::vector<double>> keys;
  /// Where the key is one number that counts: as `Source::step_unit`.
  std::string unit = "row";
  /// Where it is several: whether the first could as well number runs as stretches of one run.
  bool may_join_runs = false;

  /// The places of the names, from the first in time to the last.
  std::vector<std::size_t> order() const;
  bool is_evenly_spaced() const;
  bool has_distinct_keys() const;
};

/// One for each different order, the likeliest first. There is none where two names have the same
/// numbers. Throws `invalid_input` where the names tell of several runs.
std::vector<Reading> readings_of(const std::vector<NumberedName>& names);

/// The values of the field that names call the epoch, if there is one.
std::vector<double> epochs_in(const std::vector<NumberedName>& names);

/// One number for each name, with fractions made whole by a smaller unit.
Reading count_of(const std::vector<double>& values, const std::string& unit);

}  // namespace gramscope::detail
