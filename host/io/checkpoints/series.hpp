// Which of the files and folders that were found are the checkpoints of one run.
#pragma once

#include <functional>

#include "io/checkpoints/numbered_name.hpp"

namespace gramscope::detail {

struct NamedSeries {
  std::vector<NumberedName> names;        ///< With the same fields, of which there may be none.
  std::vector<NumberedName> others = {};  ///< Not named like those.
  std::vector<std::string> notes = {};
};

/// The names of the tensors that may be weights, or nothing for a checkpoint that cannot be read.
using WeightNames = std::function<std::optional<std::set<std::string>>(const Checkpoint&)>;

/// The largest set of names of one pattern, or else all candidates in their order. Series side by
/// side are joined where they hold the parts of one model. `wanted` is `RunOptions::weights`.
/// Throws `invalid_input` where there are two runs.
NamedSeries main_series(const std::vector<Checkpoint>& candidates, const std::string& wanted,
                        const WeightNames& weight_names);

/// Whether two or more are numbered alike.
bool has_series(const std::vector<Checkpoint>& candidates);

}  // namespace gramscope::detail
