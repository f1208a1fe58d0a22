#pragma once

#include <string>
#include <vector>

#include "gramscope/export.hpp"
#include "gramscope/matrix.hpp"

namespace gramscope {

/// A matrix that is read a block at a time and never held whole. Derive from it to add a format.
class GRAMSCOPE_API Source {
 public:
  virtual ~Source() = default;

  virtual Index rows() const = 0;
  virtual Index cols() const = 0;

  /// The type that `read` delivers: float32 where that holds every value exactly, else float64.
  virtual ElementType type() const = 0;

  /// Fills the host matrix `out`, of type `type()`, with the block that starts at the given corner.
  /// Several threads call it at once, for blocks that do not overlap.
  virtual void read(Index first_row, Index first_col, MatrixView out) const = 0;

  /// What results and messages call this source.
  virtual std::string name() const { return "the matrix"; }

  /// Says where an entry is, for a message about its value.
  virtual std::string locate(Index row, Index col) const {
    return name() + ": row " + std::to_string(row) + ", column " + std::to_string(col) +
           " (counted from 0)";
  }

  /// What opening it skipped or assumed.
  virtual std::vector<std::string> notes() const { return {}; }
};

}  // namespace gramscope
