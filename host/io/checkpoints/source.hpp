// A run as a matrix: one row a checkpoint, and the chosen tensors side by side.
#pragma once

#include "io/checkpoints/tensor_table.hpp"

namespace gramscope::detail {

struct RunDescription {
  std::string name;
  std::string unit = "row";  ///< As `Source::step_unit`.
  std::vector<std::string> notes = {};
  std::vector<std::string> warnings = {};
  std::vector<std::string> other_files = {};  ///< Read for it, beside those of its weights.
};

/// The tensors that the selection has kept, whose places it takes out of the table.
std::unique_ptr<Source> source_of(TensorTable& table, RunDescription description,
                                  Grouping grouping);

}  // namespace gramscope::detail
